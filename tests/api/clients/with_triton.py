"""tritonclient on its defaults. Arguments: URL, key, model. Prints what it got as JSON."""

import json
import sys

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

url, key, model = sys.argv[1:]
headers = {"Authorization": f"Bearer {key}"}
columns = {
    "income": np.array([[16000], [np.nan]], np.float32),
    "debt": np.array([[0.8], [0.1]], np.float32),
    "housing": np.array([["rent"], ["own"]], object),
}
inputs = [
    triton.InferInput(name, data.shape, np_to_triton_dtype(data.dtype)).set_data_from_numpy(data)
    for name, data in columns.items()
]
client = triton.InferenceServerClient(url.removeprefix("http://"))
result = client.infer(model, inputs, headers=headers, request_id="r-1")
for coding in ("gzip", "deflate"):
    packing = {"request_compression_algorithm": coding, "response_compression_algorithm": coding}
    packed = client.infer(model, inputs, headers=dict(headers), **packing)  # it adds to them
    assert packed.as_numpy("pd").tolist() == result.as_numpy("pd").tolist()
try:
    client.infer(model, inputs[:2], headers=headers)
except InferenceServerException as error:
    refusal = error.message()
got = {
    "up": [client.is_server_live(), client.is_server_ready()],
    "model_ready": [client.is_model_ready(name, headers=headers) for name in (model, "absent")],
    "id": result.get_response()["id"],
    "pd": result.as_numpy("pd").tolist(),
    "decision_id": [text.decode() for text in result.as_numpy("decision_id")],
    "refusal": refusal,
}
print(json.dumps(got))
