"""Past its capacity the service refuses at once, and records only what it answered."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import pytest

from tests.harness import SAFE, ok, problem
from tests.in_process import ThreadServer


@pytest.fixture(scope="module")
def small(tmp_path_factory, model_file):
    limits = {"max_waiting_decisions": 2}
    with ThreadServer(tmp_path_factory.mktemp("small") / "home", **limits) as server:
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
