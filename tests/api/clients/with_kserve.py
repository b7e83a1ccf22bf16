"""kserve's REST client. Arguments: URL, key, model. Prints what it got as JSON."""

import asyncio
import json
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

url, key, model = sys.argv[1:]
headers = {"Authorization": f"Bearer {key}"}
inputs = [
    InferInput("income", [2], "FP64", [16000, np.nan]),
    InferInput("debt", [2], "FP32"),
    InferInput("housing", [2], "BYTES", ["rent", "own"]),
]
inputs[1].set_data_from_numpy(np.array([0.8, 0.1], np.float32))


async def main():
    client = InferenceRESTClient(RESTConfig(protocol="v2"))

    async def infer(tensors):
        request = InferRequest(model, tensors, request_id="r-1")
        return await client.infer(url, request, model, dict(headers))

    result = await infer(inputs)
    try:
        await infer([inputs[0], InferInput("debt", [2], "FP64", [0.8, 0.1])])
    except httpx.HTTPStatusError as error:
        refusal = str(error)
    return {
        "up": [await client.is_server_live(url), await client.is_server_ready(url)],
        "model_ready": [await client.is_model_ready(url, n, headers) for n in (model, "absent")],
        "id": result.id,
        "pd": result.get_output_by_name("pd").as_numpy().tolist(),
        "decision_id": result.get_output_by_name("decision_id").data,
        "refusal": refusal,
    }


print(json.dumps(asyncio.run(main())))
