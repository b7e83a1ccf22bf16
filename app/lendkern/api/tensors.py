"""Conversion between the Open Inference Protocol's tensors, JSON or binary, and columns."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt
from pydantic_core import to_json

from lendkern.errors import FieldError, InvalidInputError, MalformedRequestError, excerpt
from lendkern.services.common.parsing import parse_json, validate_as
from lendkern.settings import Limits

JSON_LENGTH = "Inference-Header-Content-Length"

Datatype = Literal[
    "BYTES", "BOOL", "FP16", "FP32", "FP64",
    "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64",
]  # fmt: skip
Columns = dict[str, list[Any]]

_DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
}


# The protocol lets clients add fields and parameters of their own, so unknown ones are ignored.
class TensorParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None


class Tensor(BaseModel):
    name: str
    datatype: Datatype
    shape: list[NonNegativeInt] = Field(
        min_length=1, max_length=2, description="`[N]` or `[N, 1]`, for N applications."
    )
    data: list[Any] | None = Field(None, description="Left out where the data is binary.")
    parameters: TensorParameters | None = None


class OutputParameters(BaseModel):
    binary_data: bool | None = None


class RequestedOutput(BaseModel):
    name: str
    parameters: OutputParameters | None = None


class InferenceParameters(BaseModel):
    binary_data_output: bool = False
    trial: bool = Field(False, description="Keep the decisions out of monitoring and retraining.")


class InferenceRequest(BaseModel):
    id: str | None = Field(None, max_length=256, description="Echoed in the reply.")
    inputs: list[Tensor] = Field(min_length=1, description="One tensor a column.")
    outputs: list[RequestedOutput] | None = Field(None, description="All where left out.")
    parameters: InferenceParameters | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str | None = Field(None, description="Left out if two versions answered.")
    id: str | None = None
    outputs: list[Tensor]


def decode(
    body: bytes, json_length: str | None, limits: Limits
) -> tuple[InferenceRequest, Columns]:
    """Parse a request into columns of one length, with None for a value not supplied."""
    split = _json_end(body, json_length)
    request = validate_as(InferenceRequest, parse_json(body[:split], limits))
    columns: Columns = {}
    for tensor in request.inputs:
        if tensor.name in columns:
            raise _invalid(tensor, "was sent twice")
        limits.check_rows(math.prod(tensor.shape))
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            values = _from_json(tensor)
        else:
            if split + size > len(body):
                raise _invalid(tensor, "its binary_data_size runs past the end of the body")
            values = _from_binary(tensor, body[split : split + size])
            split += size
        if tensor.shape not in ([len(values)], [len(values), 1]):
            count = len(values)
            raise _invalid(tensor, f"has {count} values, so its shape is [{count}] or [{count}, 1]")
        rows = request.inputs[0].shape[0]
        if len(values) != rows:
            raise _invalid(tensor, f"has {len(values)} rows, but the first tensor has {rows}")
        columns[tensor.name], tensor.data = _restore_values(values, tensor.datatype), None
    if split != len(body):
        raise MalformedRequestError(
            "invalid_body", f"No tensor claims the last {len(body) - split} bytes."
        )
    return request, columns


def encode(name: str, datatype: Datatype, values: list[Any], binary: bool) -> tuple[Tensor, bytes]:
    """Build an output tensor and its binary data. In BYTES, what is not text is sent as JSON."""
    if datatype == "BYTES":
        values = [value if isinstance(value, str) else to_json(value).decode() for value in values]
    tensor = Tensor(name=name, datatype=datatype, shape=[len(values)])
    if not binary:
        tensor.data = values
        return tensor, b""
    if datatype == "BYTES":
        data = b"".join(len(text).to_bytes(4, "little") + text for text in map(str.encode, values))
    else:
        data = np.array(values, _DTYPES[datatype]).tobytes()
    tensor.parameters = TensorParameters(binary_data_size=len(data))
    return tensor, data


def _json_end(body: bytes, declared: str | None) -> int:
    if declared is None:
        return len(body)
    if declared.isdecimal() and len(declared) < 20 and int(declared) <= len(body):
        return int(declared)
    raise MalformedRequestError(
        "invalid_body", f"{JSON_LENGTH} must be a count of bytes within the body."
    )


def _from_json(tensor: Tensor) -> list[Any]:
    if tensor.data is None:
        raise _invalid(tensor, "needs data, or the parameter binary_data_size")
    return [row[0] if type(row) is list and len(row) == 1 else row for row in tensor.data]


def _from_binary(tensor: Tensor, data: bytes) -> list[Any]:
    if tensor.datatype != "BYTES":
        dtype = _DTYPES[tensor.datatype]
        if len(data) != dtype.itemsize * math.prod(tensor.shape):
            raise _invalid(tensor, "its binary_data_size does not fit its shape and datatype")
        return list(np.frombuffer(data, dtype).tolist())
    texts: list[str] = []
    end = 0
    while end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            raise _invalid(tensor, "the text runs past binary_data_size", len(texts) + 1)
        try:
            texts.append(data[start:end].decode())
        except UnicodeDecodeError:
            raise _invalid(tensor, "the text is not UTF-8", len(texts) + 1) from None
    return texts


def _restore_values(values: list[Any], datatype: Datatype) -> list[Any]:
    """Turn NaN into None, and narrow floats back into the decimals that the caller meant.

    FP32's 0.1 arrives as 0.10000000149, which may cross a cut or miss a special code.
    """
    if datatype in ("FP16", "FP32"):
        narrow = _DTYPES[datatype].type
        with np.errstate(over="ignore"):
            values = [
                float(str(narrow(v))) if type(v) is float and float(narrow(v)) == v else v
                for v in values
            ]
    return [None if type(v) is float and math.isnan(v) else v for v in values]


def _invalid(tensor: Tensor, message: str, row: int | None = None) -> InvalidInputError:
    return InvalidInputError.of("invalid_tensor", [FieldError(excerpt(tensor.name), message, row)])
