"""Real PostgreSQL, moto's S3 and a Dask cluster, each started on loopback for the tests."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests import needs
from tests.harness import eventually, free_port


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill_family(pid):
    """Kill a process and its descendants, none of which gets to clean up."""
    parent = psutil.Process(pid)
    parent.suspend()
    family = [*parent.children(recursive=True), parent]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not any(map(is_alive, family)))


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def running(arguments, log, **options):
    with log.open("ab") as file:
        process = subprocess.Popen(arguments, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_family(process.pid)
        process.wait()


class Postgres:
    def __init__(self, folder):
        self._psycopg = needs.module("psycopg")
        # Debian keeps the server's programs off the PATH.
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = Path(debian[-1] if debian else needs.program("initdb")).resolve().parent
        self._folder, self.port, self._process = folder, free_port(), None
        self._as = {"cwd": folder}
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self._as |= {"user": "postgres", "group": "postgres"}
            shutil.chown(folder, "postgres")
        options = ["-D", "data", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-sync"]
        subprocess.run(
            [self._programs / "initdb", *options], check=True, capture_output=True, **self._as
        )

    def start(self):
        arguments = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*arguments, "-p", str(self.port)], stdout=log, stderr=log, **self._as
            )
        eventually(self._answers)

    def kill(self):
        kill_family(self._process.pid)
        self._process.wait()

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def run(self, statement):
        with self._psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def client(self, program, *arguments):
        """What psql or pg_dump prints."""
        return subprocess.check_output([self._programs / program, *arguments], text=True)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.run(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(self._psycopg.OperationalError):
            self.run("SELECT 1")
            return True
        return False


@contextmanager
def started_postgres():
    # Not under pytest's folder, which the user postgres may not enter.
    with tempfile.TemporaryDirectory(prefix="lendkern-postgres-") as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with started_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    needs.module("obstore")
    needs.module("moto")
    port = free_port()
    arguments = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with running(arguments, tmp_path_factory.mktemp("s3") / "log") as process:
        eventually(lambda: listens(port) or process.poll() is not None)
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The URL of a new bucket. This process and its children know of no S3 but moto's."""
    for variable in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    for variable, value in {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(variable, value)
    name = f"test-{uuid.uuid4().hex}"
    httpx.put(f"{s3_endpoint}/{name}", trust_env=False).raise_for_status()
    return f"s3://{name}/credit/lendkern"


class Dask:
    """A scheduler and two workers, and a client to watch them with."""

    def __init__(self, folder, stack):
        distributed = needs.module("distributed")
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"

        def start(role, *flags):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            arguments = [sys.executable, "-m", "dask", role, *flags, *local]
            env = {**os.environ, "OMP_NUM_THREADS": "1"}  # as a nanny would set it
            return stack.enter_context(running(arguments, folder / "dask.log", cwd=folder, env=env))

        self.scheduler = start("scheduler", "--port", str(port))
        flags = [self.address, "--nthreads", "1", "--no-nanny", "--local-directory", str(folder)]
        self.workers = [start("worker", *flags) for _ in range(2)]
        client = distributed.Client(self.address, timeout=120, set_as_default=False)
        self.client = stack.enter_context(client)
        self.client.wait_for_workers(2, timeout=120)

    def tasks_run(self):
        """How many tasks each worker has finished."""
        return list(self.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.fixture
def dask(tmp_path):
    with ExitStack() as stack:
        yield Dask(tmp_path, stack)
