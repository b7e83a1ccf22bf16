"""What FastAPI cannot derive for the OpenAPI document: bodies that routes read themselves."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from lendkern.api.problems import InferenceError, ProblemDocument
from lendkern.json_types import JsonObject

DESCRIPTION = """\
Train a credit model on past loans, and get explained, recorded decisions.

Press **Authorize** and enter a key. The examples work as they stand: train `retail` first, then
score with it. Their loans are made up.
"""
FILE = {"type": "string", "format": "binary"}

_REFERENCE = "#/components/schemas/{model}"
_SHAPES: set[type[BaseModel]] = {ProblemDocument, InferenceError}


def json_body(shape: type[BaseModel], example: Any) -> JsonObject:
    _SHAPES.add(shape)
    schema = {"$ref": _REFERENCE.format(model=shape.__name__)}
    return {"application/json": {"schema": schema, "example": example}}


def form_body(required: list[str], **parts: JsonObject) -> JsonObject:
    schema = {"type": "object", "required": required, "properties": parts}
    return {"multipart/form-data": {"schema": schema}}


def json_text(description: str, example: str) -> JsonObject:
    return {"type": "string", "description": f"JSON text: {description}", "examples": [example]}


def request_body(content: JsonObject) -> JsonObject:
    return {"required": True, "content": content}


def download(*media_types: str) -> dict[int | str, JsonObject]:
    return {200: {"content": {media_type: {"schema": FILE} for media_type in media_types}}}


def complete_document(app: FastAPI) -> None:
    derive = app.openapi

    def document() -> JsonObject:
        if app.openapi_schema is None:
            components = derive()["components"]
            shapes = sorted(_SHAPES, key=lambda shape: shape.__name__)
            _, found = models_json_schema(
                [(shape, "validation") for shape in shapes], ref_template=_REFERENCE
            )
            components["schemas"] = found["$defs"] | components["schemas"]
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for operations in derive()["paths"].values():
                for operation in operations.values():
                    content = operation.get("requestBody", {}).get("content", {})
                    if (body := content.get("application/json")) and "example" not in body:
                        body["example"] = _example(body["schema"], components["schemas"])
        return derive()

    app.openapi = document  # type: ignore[method-assign]


def _example(schema: JsonObject, shapes: JsonObject) -> Any:
    """Left to itself, /docs would fill in every optional field, even those that exclude others."""
    if given := schema.get("examples", schema.get("enum")):
        return given[0]
    shape = shapes[schema["$ref"].rpartition("/")[2]]
    return {
        name: _example(field, shapes)
        for name, field in shape["properties"].items()
        if "examples" in field or name in shape.get("required", ())
    }
