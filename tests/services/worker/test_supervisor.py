"""`lendkern worker`, apart from the server."""

import signal

import psutil
import pytest

from tests.engines import is_alive
from tests.harness import RISKY, eventually, ok
from tests.traffic import finished, submit, submit_long, worker_of


@pytest.fixture
def front(replica, postgres, database_url):
    # As the docs advise: a worker that freezes mid-heartbeat holds its job's row until then.
    database = database_url.rpartition("/")[2]
    postgres.run(f"ALTER DATABASE {database} SET idle_in_transaction_session_timeout = '10s'")
    with replica("--no-jobs", job_lease_seconds=3) as server:
        yield server


def version_count(server, name):
    return len(ok(server.get(f"/v1/models/{name}"))["versions"])


def test_jobs_wait_for_workers_and_each_is_done_once(front):
    job_ids = [submit(front, "retail") for _ in range(3)]
    assert {job["status"] for job in ok(front.get("/v1/jobs"))["jobs"]} == {"queued"}
    with worker_of(front), worker_of(front):
        numbers = [finished(front, job_id)["result"]["version"] for job_id in job_ids]
    assert sorted(numbers) == [1, 2, 3]
    assert front.score("retail", RISKY)["version"] == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_another_worker_finishes_the_job_of_one_that_ends(front, number, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    front.env["TMPDIR"] = str(scratch)
    with worker_of(front) as first:
        job_id = submit_long(front, "retail")
        children = psutil.Process(first.pid).children(recursive=True)
        first.send_signal(number)
        assert first.wait(60) == (0 if number == signal.SIGTERM else -number)
    eventually(lambda: not any(map(is_alive, children)))
    assert list(scratch.iterdir()) == []

    with worker_of(front):
        assert finished(front, job_id)["attempts"] >= 2
        eventually(lambda: not any((front.home / "uploads").iterdir()))
    assert version_count(front, "retail") == 1


def test_a_worker_that_wakes_after_losing_its_job_adds_nothing(front):
    with worker_of(front) as sleeper:
        job_id = submit_long(front, "retail")
        family = [psutil.Process(sleeper.pid), *psutil.Process(sleeper.pid).children()]
        for process in family:
            process.suspend()
        with worker_of(front):
            finished(front, job_id)
        for process in family:
            process.resume()
        finished(front, submit(front, "other"))
    assert version_count(front, "retail") == 1
    assert len(list((front.home / "versions/retail").iterdir())) == 2
    assert front.score("retail", RISKY)["version"] == 1
