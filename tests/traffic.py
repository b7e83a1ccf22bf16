"""A loan system that keeps asking while things break, and remembers every answer."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from tests.engines import running
from tests.harness import RISKY, SPEC, command, eventually, loans, ok
from tests.in_process import run_command

CALLERS = 4
MAX_REQUESTS = 50_000


class Traffic:
    """Each application goes to the servers in turn, under one Idempotency-Key, until answered."""

    def __init__(self, servers, model):
        self._servers, self._model = servers, model
        self._numbers, self._tries = itertools.count(), itertools.count()
        self._ending = threading.Event()
        self.answers, self.refusals = {}, []

    def __enter__(self):
        self._pool = ThreadPoolExecutor(CALLERS)
        self._callers = [self._pool.submit(self._call) for _ in range(CALLERS)]
        return self

    def __exit__(self, *error):
        self._ending.set()
        self._pool.shutdown()
        for caller in self._callers:
            caller.result()

    def flow(self, count=40):
        """Wait for this many more answers."""
        wanted = len(self.answers) + count
        eventually(lambda: len(self.answers) >= wanted or any(c.done() for c in self._callers))

    def assert_recorded_once(self, server):
        recorded = server.get("/v1/decisions/export", params={"model": self._model})
        assert recorded.status_code == 200, recorded.text
        for label, answer in self.answers.items():
            (line,) = [line for line in recorded.text.splitlines() if label in line]
            assert answer["decision_id"] in line

    def _call(self):
        while not self._ending.is_set():
            label = f"application-{next(self._numbers):06}"
            while label not in self.answers and not self._ending.is_set():
                self._try(label)

    def _try(self, label):
        turn = next(self._tries)
        assert turn < MAX_REQUESTS
        try:
            reply = self._servers[turn % len(self._servers)].post(
                f"/v1/models/{self._model}/score",
                json={"application_id": label, "applicant": RISKY},
                headers={"Idempotency-Key": f"{self._model}-{label}"},
            )
        except httpx.TransportError:
            reply = None
        if reply is None or reply.status_code == 503:
            self.refusals.append(reply)
        else:
            self.answers[label] = ok(reply)
        time.sleep(0.02)


def give(server, name, model_file):
    return ok(server.post(f"/v1/models/{name}/import", content=model_file), 201)


def submit(server, name, rows=300):
    body = {**SPEC, "method": "exact", "rows": loans(rows)}
    return ok(server.post(f"/v1/models/{name}/train", json=body), 202)["id"]


def submit_long(server, name):
    """A job that is under way, with seconds of work left."""
    job_id = submit(server, name, rows=1200)
    assert job_when(server, job_id, lambda job: job["progress"] > 0)["status"] == "running"
    return job_id


def job_when(server, job_id, condition):
    def look():
        job = ok(server.get(f"/v1/jobs/{job_id}"))
        return job if job["finished_at"] or condition(job) else None

    return eventually(look)


def finished(server, job_id):
    job = job_when(server, job_id, lambda job: False)
    assert job["status"] == "succeeded", job
    return job


@contextmanager
def worker_of(server):
    """`lendkern worker`, with the settings of this server."""
    with running(command("worker"), server.log, env=server.env) as process:
        yield process


def cli(home, *arguments, **settings):
    done = run_command(home, *arguments, **settings)
    return done.returncode, " ".join((done.stdout + done.stderr).split())
