"""`lendkern jobs` and `lendkern worker`, beside a server that runs no jobs."""

import signal
from concurrent.futures import ThreadPoolExecutor

from tests.harness import eventually, ok
from tests.in_process import ThreadServer, run_command
from tests.traffic import cli, finished, submit


def test_a_worker_does_the_jobs_that_were_not_cancelled(home, monkeypatch):
    with ThreadServer(home, "--no-jobs") as server, ThreadPoolExecutor(1) as pool:
        cancelled, kept = (submit(server, "retail", rows=60) for _ in range(2))
        assert cli(home, "jobs", "cancel", cancelled) == (0, f"Job {cancelled} is cancelled.")
        listed = cli(home, "jobs", "list")[1]
        assert f"{cancelled} train retail cancelled" in listed
        assert f"{kept} train retail queued" in listed

        handlers = {}
        monkeypatch.setattr(signal, "signal", handlers.__setitem__)
        worker = pool.submit(run_command, home, "worker")
        stop = eventually(lambda: handlers.get(signal.SIGTERM))
        try:
            assert finished(server, kept)["result"]["version"] == 1
        finally:
            stop()
        assert worker.result().returncode == 0
        assert ok(server.get(f"/v1/jobs/{cancelled}"))["status"] == "cancelled"
