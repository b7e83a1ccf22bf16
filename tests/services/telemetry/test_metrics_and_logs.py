"""Metrics, request ids and the log."""

import json
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import RISKY, SAFE, Server, eventually, ok, problem

SCORE = "/v1/models/{name}/score"


def total(server, name, **labels):
    families = text_string_to_metric_families(server.get("/metrics").raise_for_status().text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def events(server, **wanted):
    lines = [line for line in server.log.read_text().split("\n")[:-1] if line.startswith("{")]
    return [event for event in map(json.loads, lines) if wanted.items() <= event.items()]


def test_decisions_are_counted_without_trials_and_retries(server, model):
    path, body = SCORE.format(name=model), {"applicant": RISKY}
    for _ in range(2):
        ok(server.post(path, json=body, headers={"Idempotency-Key": model}))
    ok(server.post(path, json=body, params={"trial": True}))
    server.batch(model, [{"applicant": SAFE}] * 3)
    assert total(server, "lendkern_decisions_total", model=model, decision="decline") == 1
    assert total(server, "lendkern_decisions_total", model=model, decision="approve") == 3
    assert total(server, "lendkern_champion_version", model=model) == 1
    assert total(server, "lendkern_database_up") == 1
    problem(server.get("/metrics", headers=server.key("score")), 403)


def test_callers_cannot_add_labels(server):
    server.get("/made-up-path")
    server.request("PROPFIND", "/v1/models")
    server.post("/v1/models/made-up-name/score", json={"applicant": SAFE})
    text = server.get("/metrics").text
    assert 'route="other"' in text
    assert "made-up" not in text
    assert "PROPFIND" not in text


@pytest.mark.slow
def test_every_worker_reports_the_counts_of_all(home, model_file):
    with Server(home, "--workers", 2) as server:
        ok(server.post("/v1/models/retail/import", content=model_file), 201)
        server.headers["Connection"] = "close"
        sent = 0

        def both_have_answered():
            nonlocal sent
            server.score("retail", SAFE)
            sent += 1
            return len({event["pid"] for event in events(server, route=SCORE)}) == 2

        eventually(both_have_answered)
        eventually(lambda: total(server, "lendkern_http_requests_total", route=SCORE) == sent)
        assert {total(server, "lendkern_decisions_total") for _ in range(10)} == {sent}


def test_a_request_is_logged_under_its_id_without_its_values(server, model):
    path = f"{SCORE.format(name=model)}?version=7"
    response = server.post(path, json={"applicant": SAFE}, headers={"X-Request-ID": model})
    assert response.headers["x-request-id"] == model
    (event,) = eventually(lambda: events(server, request_id=model))
    assert all(event.pop(field) for field in ("timestamp", "duration_ms", "pid"))
    assert event == {
        "event": "request",
        "level": "info",
        "request_id": model,
        "method": "POST",
        "route": SCORE,
        "status": 404,
        "code": "unknown_version",
        "key_id": "admin",
    }


def test_a_missing_or_unfit_id_is_replaced(server):
    given = [{}, {}, {"X-Request-ID": 'a "b"'}, {"X-Request-ID": "x" * 200}]
    replies = [httpx.get(f"{server.url}/nothing", headers=h, trust_env=False) for h in given]
    ids = {reply.headers["x-request-id"] for reply in replies}
    assert [len(id) for id in ids] == [32] * 4


def test_the_web_servers_own_warnings_are_json(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"not HTTP\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 400")
    assert eventually(lambda: events(server, event="library", logger="uvicorn.error"))
