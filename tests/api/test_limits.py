import json
import socket

import pytest

from tests.harness import ADMIN_KEY, SAFE, SPEC, as_csv, loans, ok, problem
from tests.in_process import ThreadServer

UNREADABLE = [
    b"\xff\xfe",
    b"[" * 100_000,
    b'{"applicant": ' + b"[" * 40 + b"]" * 40 + b"}",
    b'{"applicant": {"income": 1, "debt": 0.1, "housing": "\\ud800"}}',
]
UNACCEPTABLE = [
    b"null",
    b'{"applicant": {"income": 1e999, "debt": 0.1, "housing": "own"}}',
    b'{"applicant": {"income": 1' + b"0" * 400 + b', "debt": 0.1, "housing": "own"}}',
    b'{"applicant": {"income": [1], "debt": {}, "housing": "own"}}',
    b'{"application_id": "a\\u0000b", "applicant": {}, "version": NaN, "approve_below": NaN}',
    json.dumps({"applicant": {**SAFE, "housing": "x" * 1001}}).encode(),
    json.dumps({"applicant": {**SAFE, "x" * 5000: 1}, "y" * 5000: 1}).encode(),
]
# By a path's last word. A rejection needs no body, so it gets as far as looking for its change.
STATUS_WITHOUT_A_BODY = {"reject": 404} | dict.fromkeys(
    ("score", "batch", "infer", "train", "simulate", "outcomes"), 400
)


@pytest.fixture(scope="module")
def strict(tmp_path_factory, model_file):
    limits = {"max_upload_bytes": 2_000_000, "max_batch_rows": 5, "max_rows": 100}
    with ThreadServer(tmp_path_factory.mktemp("strict") / "home", **limits) as server:
        ok(server.post("/v1/models/retail/import", content=model_file), 201)
        yield server


def test_awkward_json_is_refused_briefly_on_every_route_that_takes_a_body(server, model):
    for template, methods in ok(server.get("/openapi.json"))["paths"].items():
        path = template.format(name=model, alias="champion", id="1", version="1")
        for method, operation in methods.items():
            if "requestBody" not in operation:
                continue
            takes_json = "application/json" in operation["requestBody"]["content"]
            expected = dict.fromkeys(UNREADABLE, 400 if takes_json else 422)
            expected |= dict.fromkeys(UNACCEPTABLE, 422)
            expected[b""] = STATUS_WITHOUT_A_BODY.get(template.rpartition("/")[2], 422)
            for body, status in expected.items():
                response = server.request(method, path, content=body)
                assert response.status_code == status, (path, body[:80], response.text)
                assert len(response.content) < 2000


def test_nan_means_not_supplied(server, model):
    body = b'{"applicant": {"income": NaN, "debt": 0.1, "housing": "own"}}'
    reply = ok(server.post(f"/v1/models/{model}/score", content=body))
    assert reply["pd"] == server.score(model, {**SAFE, "income": None})["pd"]
    assert ok(server.post(f"/v1/decisions/{reply['decision_id']}/replay"))["matches"]


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 99999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n" + b"200000\r\n" + b" " * 0x200000 + b"\r\n",
    ],
    ids=["declared", "streamed"],
)
def test_a_large_body_is_refused_before_its_end(strict, rest):
    head = f"POST /v1/models/x/train HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
    with socket.create_connection(("127.0.0.1", strict.port), timeout=60) as connection:
        connection.sendall(head.encode() + rest)
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_row_limits_name_their_setting(strict):
    body = {"applications": [{"applicant": SAFE}] * 6}
    for request in ({"json": body}, {"files": {"file": as_csv([SAFE] * 6)}}):
        refusal = problem(strict.post("/v1/models/retail/score/batch", **request), 413)
        assert "LENDKERN_MAX_BATCH_ROWS" in refusal["detail"]
    refusal = problem(strict.upload("big", as_csv(loans(101)), SPEC), 413)
    assert "LENDKERN_MAX_ROWS" in refusal["detail"]


def test_each_key_has_its_own_rate(home):
    with ThreadServer(home, max_requests_per_second=0.001) as server:
        other = server.key("read")
        response = server.get("/v1/models")
        problem(response, 429, "rate_limited")
        assert int(response.headers["retry-after"]) >= 1
        ok(server.get("/v1/models", headers=other))


def test_logs_hold_no_applicant_values(server, model):
    server.score(model, {**SAFE, "housing": "a-private-value"}, customer_id="a-private-id")
    server.post(f"/v1/models/{model}/score", json={"applicant": {**SAFE, "debt": "a-private-word"}})
    server.get("/v1/decisions", params={"customer_id": "a-private-id"})
    assert "a-private" not in server.log.read_text()


def test_unknown_routes_and_methods_are_problems_too(server):
    problem(server.get("/v1/nothing"), 404, "not_found")
    problem(server.delete("/v1/models"), 405, "method_not_allowed")
