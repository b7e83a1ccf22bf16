"""Past its capacity the service refuses at once, and records only what it answered."""

import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import pytest

from tests.harness import ADMIN_KEY, SAFE, Server, eventually, ok, problem

BATCH = "/v1/models/retail/score/batch"


@pytest.fixture(scope="module")
def small(tmp_path_factory, model_file):
    limits = {"max_waiting_decisions": 2, "max_batch_bytes": 100_000}
    with Server(tmp_path_factory.mktemp("small") / "home", **limits) as server:
        ok(server.post("/v1/models/retail/import", content=model_file), 201)
        yield server


def test_decisions_do_not_queue_without_bound_behind_a_stalled_database(small):
    body = {"application_id": "stalled", "applicant": SAFE}
    with ThreadPoolExecutor(12) as pool:
        with closing(sqlite3.connect(small.home / "lendkern.db")) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            sent = [
                pool.submit(small.post, "/v1/models/retail/score", json=body) for _ in range(12)
            ]
            first = next(as_completed(sent)).result()
        statuses = [future.result().status_code for future in sent]
    problem(first, 503, "overloaded")
    assert first.headers["retry-after"] == "1"
    log = ok(small.get("/v1/decisions", params={"application_id": "stalled"}))["decisions"]
    assert len(log) == statuses.count(200) > 0


def test_batches_do_not_pile_up_and_leave_room_for_single_decisions(small):
    body = json.dumps({"applications": [{"applicant": SAFE}]})
    head = f"POST {BATCH} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
    with socket.create_connection(("127.0.0.1", small.port), timeout=60) as upload:
        upload.sendall(f"{head}Content-Length: 90000\r\nExpect: 100-continue\r\n\r\n".encode())
        assert upload.recv(4096).startswith(b"HTTP/1.1 100")
        problem(small.post(BATCH, content=body), 503, "overloaded")
        small.score("retail", SAFE)
    eventually(lambda: small.post(BATCH, content=body).status_code == 200)
