"""The Open Inference Protocol."""

import json
import struct

import pytest

from tests.harness import RISKY, SAFE, loans, ok

JSON_LENGTH = "Inference-Header-Content-Length"


def tensor(name, data, datatype=None, **fields):
    datatype = datatype or ("BYTES" if any(isinstance(v, str) for v in data) else "FP64")
    return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data, **fields}


def table(*rows):
    return [tensor(name, [row[name] for row in rows]) for name in rows[0]]


def infer(server, model, inputs, headers=None, **fields):
    body = json.dumps({"inputs": inputs, **fields})
    return server.post(f"/v2/models/{model}/infer", content=body, headers=headers)


def infer_binary(server, model, name, datatype, data, size=None):
    """One row of SAFE, with this column sent as binary data."""
    size = len(data) if size is None else size
    sent = tensor(name, [0], datatype, parameters={"binary_data_size": size})
    del sent["data"]
    head = json.dumps({"inputs": [sent, *(t for t in table(SAFE) if t["name"] != name)]}).encode()
    headers = {JSON_LENGTH: str(len(head))}
    return server.post(f"/v2/models/{model}/infer", content=head + data, headers=headers)


def outputs(response):
    return {output["name"]: output["data"] for output in ok(response)["outputs"]}


def error(response, status):
    body = ok(response, status)
    assert list(body) == ["error"]
    return body["error"]


def recorded(server, model):
    page = ok(server.get("/v1/decisions", params={"model": model, "limit": 1000}))
    return page["decisions"][::-1]


@pytest.mark.parametrize("rows", [[RISKY], [RISKY, SAFE] * 150], ids=["one", "many"])
def test_a_table_gets_the_decisions_of_v1_and_is_recorded(server, model, rows):
    response = infer(server, model, table(*rows), id="r-7")
    assert {"model_name": model, "model_version": "1", "id": "r-7"}.items() <= ok(response).items()
    got, log = outputs(response), recorded(server, model)
    assert got["decision_id"] == [record["decision_id"] for record in log]
    assert [record["applicant"] for record in log] == rows
    direct = server.batch(model, [{"applicant": row} for row in rows])
    assert got["score"] == pytest.approx([reply["score"] for reply in direct])
    assert got["decision"] == [reply["decision"] for reply in direct]
    assert json.loads(got["reasons"][0]) == log[0]["reasons"] != []


def test_metadata_names_what_inference_takes_and_gives(server, model):
    server.train(model)
    metadata = ok(server.get(f"/v2/models/{model}"))
    assert metadata["versions"] == ["1", "2"]
    inputs = {found["name"]: found["datatype"] for found in metadata["inputs"]}
    assert inputs == {"income": "FP64", "debt": "FP64", "housing": "BYTES"}
    response = infer(server, f"{model}/versions/2", table(SAFE))
    assert ok(response)["model_version"] == "2"
    assert list(outputs(response)) == [found["name"] for found in metadata["outputs"]]
    assert ok(server.get(f"/v2/models/{model}/versions/2/ready"))["ready"]
    assert "no version 3" in error(server.get(f"/v2/models/{model}/versions/3/ready"), 404)


def test_nested_data_null_and_nan(server, model):
    inputs = [
        tensor("income", [[None], [float("nan")]], shape=[2, 1]),
        tensor("debt", [0.1, 0.1]),
        tensor("housing", [["own"], [None]], "BYTES", shape=[2, 1]),
    ]
    ok(infer(server, model, inputs))
    first, second = (record["applicant"] for record in recorded(server, model))
    assert first == {"income": None, "debt": 0.1, "housing": "own"}
    assert second == {"income": None, "debt": 0.1, "housing": None}


def test_fp32_is_read_as_the_decimal_that_was_meant(server, model):
    ok(infer_binary(server, model, "debt", "FP32", struct.pack("<f", 0.1)))
    widened = tensor("debt", [0.10000000149011612], "FP32")
    never_narrowed = tensor("income", [70000.123456], "FP32")
    ok(infer(server, model, [widened, never_narrowed, tensor("housing", ["own"])]))
    applicants = [record["applicant"] for record in recorded(server, model)]
    assert applicants == [SAFE, {**SAFE, "income": 70000.123456}]


def test_ids_links_and_trials(server, model):
    links = [{"to": "C-4", "weight": 2}]
    first = {**SAFE, "application_id": "A-1", "customer_id": 9, "links": json.dumps(links)}
    second = {**SAFE, "application_id": "", "customer_id": None, "links": ""}
    got = outputs(infer(server, model, table(first, second), parameters={"trial": True}))
    records = [ok(server.get(f"/v1/decisions/{id}")) for id in got["decision_id"]]
    fields = ("application_id", "customer_id", "links", "trial")
    assert [[record[field] for field in fields] for record in records] == [
        ["A-1", "9", links, True],
        [None, None, [], True],
    ]
    assert json.loads(got["warnings"][0])[0]["code"] == "unknown_link"


def test_outputs_can_be_chosen_and_binary(server, model):
    wanted = [{"name": "pd", "parameters": {"binary_data": True}}, {"name": "decision"}]
    response = infer(server, model, table(SAFE), outputs=wanted)
    split = int(response.headers[JSON_LENGTH])
    pd, decision = json.loads(response.content[:split])["outputs"]
    assert (pd["parameters"], decision["data"]) == ({"binary_data_size": 8}, ["approve"])
    assert struct.unpack("<d", response.content[split:]) == (recorded(server, model)[0]["pd"],)
    assert "no such output" in error(
        infer(server, model, table(SAFE), outputs=[{"name": "x"}]), 422
    )
    assert len(recorded(server, model)) == 1


@pytest.mark.parametrize("count", [1, 3])
def test_a_retry_returns_the_first_decisions_even_from_a_new_champion(server, model, count):
    key, inputs = {"Idempotency-Key": model}, table(*[SAFE] * count)
    first = outputs(infer(server, model, inputs, key, id="1"))
    server.train(model, [{**loan, "age": 20 + row % 40} for row, loan in enumerate(loans())])
    ok(server.put(f"/v1/models/{model}/aliases/champion", json={"version": 2}))
    assert outputs(infer(server, model, inputs, key, id="2")) == first
    other = table(*[{**RISKY, "age": 30}] * 5)
    assert "Idempotency-Key" in error(infer(server, model, other, key), 422)
    assert len(recorded(server, model)) == count


def test_a_bad_row_refuses_the_request_and_nothing_is_recorded(server, model):
    rows = [SAFE] * 299 + [{**SAFE, "debt": "high"}]
    assert error(infer(server, model, table(*rows)), 422).startswith("row 300, debt")
    assert recorded(server, model) == []


@pytest.mark.parametrize(
    ("extra", "status", "cause"),
    [
        (tensor("debt", [0.1]), 422, "twice"),
        (tensor("x", [1, 2]), 422, "has 2 rows"),
        (tensor("x", [1], shape=[1, 2]), 422, "shape"),
        (tensor("x", [1], shape=[10**30]), 413, "LENDKERN_MAX_BATCH_ROWS"),
        (tensor("x", [1], "FP8"), 422, "datatype"),
        (tensor("x", [1]) | {"data": None}, 422, "needs data"),
        (tensor("links", ["C-4"]), 400, "`links` of row 1"),
    ],
)
def test_a_bad_tensor_is_named(server, model, extra, status, cause):
    assert cause in error(infer(server, model, [*table(SAFE), extra]), status)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("debt", "FP64", b"1234"), 422, "does not fit"),
        (("debt", "FP64", b"1234", 8), 422, "past the end"),
        (("debt", "FP32", b"123456", 4), 400, "last 2 bytes"),
        (("housing", "BYTES", b"\x09\0\0\0own"), 422, "runs past"),
        (("housing", "BYTES", b"\x01\0\0\0\xff"), 422, "UTF-8"),
    ],
)
def test_bad_binary_data_is_named(server, model, arguments, status, cause):
    assert cause in error(infer_binary(server, model, *arguments), status)


def test_only_health_is_open_and_every_error_has_the_protocols_form(server, model):
    nobody = {"Authorization": ""}
    assert ok(server.get("/v2/health/live", headers=nobody))["live"]
    assert ok(server.get("/v2/health/ready", headers=nobody))["ready"]
    for path in ("/v2", f"/v2/models/{model}", f"/v2/models/{model}/ready"):
        error(server.get(path, headers=nobody), 401)
    assert "scope score" in error(infer(server, model, table(SAFE), server.key("read")), 403)
    assert JSON_LENGTH in error(infer(server, model, table(SAFE), {JSON_LENGTH: "-1"}), 400)
    error(server.get("/v2/nothing"), 404)
    error(server.get(f"/v2/models/{model}/infer"), 405)
