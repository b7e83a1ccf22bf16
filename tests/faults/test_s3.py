"""An S3 that hangs or goes away."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lendkern.files.backends import open_storage
from lendkern.settings import Settings
from tests.faults.causes import Relay
from tests.harness import SAFE, Server, eventually, free_port, ok, problem
from tests.traffic import finished, give, job_when, submit, worker_of


@pytest.fixture
def files(bucket):
    """The bucket as it is reached without the relay."""
    return open_storage(Settings(storage_url=bucket))


@pytest.fixture
def relay(files, s3_endpoint, monkeypatch):
    with closing(Relay(int(s3_endpoint.rpartition(":")[2]))) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        yield relay


def test_a_loaded_champion_never_waits_for_another_model(home, bucket, relay, model_file):
    with Server(home, storage_url=bucket) as server:
        give(server, "retail", model_file)
        give(server, "unsecured", model_file)
        server.restart()
        server.score("retail", SAFE)
        with relay.hanging(), ThreadPoolExecutor(60) as pool:
            body = {"applicant": SAFE}
            stuck = [
                pool.submit(server.post, "/v1/models/unsecured/score", json=body) for _ in range(60)
            ]
            eventually(lambda: relay.held_up)
            ok(
                server.put(
                    "/v1/models/retail/policy", json={"approve_below": 0.1, "decline_from": 0.5}
                )
            )
            assert server.score("retail", SAFE)["policy_version"] == 2
            ok(server.get("/health/ready"))
            assert not any(request.done() for request in stuck)
            for request in stuck:
                problem(request.result(), 503, "storage_unavailable")
        server.score("unsecured", SAFE)


def test_a_job_waits_for_s3_to_come_back(home, bucket, relay):
    with Server(home, "--no-jobs", storage_url=bucket) as server:
        job_id = submit(server, "retail")
        with worker_of(server):
            with relay.down():
                job = job_when(server, job_id, lambda job: "try again" in (job["stage"] or ""))
                assert job["status"] == "queued"
            assert finished(server, job_id)["result"]["version"] == 1


def test_an_upload_that_an_outage_left_behind_is_removed_later(home, bucket, files, relay):
    with Server(home, "--no-jobs", storage_url=bucket) as server:
        job_id = submit(server, "retail")
        with relay.down():
            assert ok(server.delete(f"/v1/jobs/{job_id}"))["status"] == "cancelled"
        assert files.keys("uploads/")
        with worker_of(server):
            eventually(lambda: not files.keys("uploads/"))


def test_a_short_outage_is_ridden_out(bucket, files, relay):
    storage = open_storage(Settings(storage_url=bucket))
    with ThreadPoolExecutor(1) as pool:
        with relay.down():
            listing = pool.submit(storage.keys, "uploads/")
            eventually(lambda: relay.held_up >= 6 or listing.done())
        assert listing.result() == []


def test_s3_is_reached_through_a_proxy(bucket, s3_endpoint, monkeypatch):
    """moto answers a proxy's requests too, and nothing listens at the endpoint."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_PROXY_URL", s3_endpoint)
    storage = open_storage(Settings(storage_url=bucket))
    with storage.write("uploads/1") as file:
        file.write(b"x")
    assert storage.keys("uploads/") == ["uploads/1"]
