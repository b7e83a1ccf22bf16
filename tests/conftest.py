import gc
import os
import sys
import uuid
from contextlib import ExitStack
from functools import cache, partial

import pytest
from hypothesis import settings

from tests.harness import Server
from tests.in_process import ThreadServer

pytest_plugins = ["tests.engines", "tests.selection"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Settings that save time. pytest's workers and the tests' children inherit the variables."""
    gc.set_threshold(20_000)
    sys.dont_write_bytecode = False  # compiling the package anew would triple each child's start
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores go to pytest's workers


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all tests that need no other. Each keeps to model names of its own."""
    with ThreadServer(tmp_path_factory.mktemp("server") / "home") as running:
        yield running


@pytest.fixture(scope="session")
def model_file(server):
    server.train("retail")
    return server.get("/v1/models/retail/versions/1/export").content


@pytest.fixture
def name():
    return f"m{uuid.uuid4().hex[:10]}"


@pytest.fixture
def model(server, model_file, name):
    """The name of a new model whose champion was fitted on `loans()`."""
    assert server.post(f"/v1/models/{name}/import", content=model_file).status_code == 201
    return name


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()


@pytest.fixture
def replica(home, database_url):
    """Makes servers that share one PostgreSQL database and one folder."""

    def make(*flags, **settings):
        return Server(home, *flags, database_url=database_url, **settings)

    return make


@pytest.fixture(scope="session")
def server_on(request, tmp_path_factory):
    """Gives a lasting server on SQLite or on PostgreSQL, started when it is first asked for."""
    with ExitStack() as stack:

        @cache
        def start(kind):
            home = tmp_path_factory.mktemp(kind) / "home"
            return stack.enter_context(ThreadServer(home, **empty_database(request, kind)))

        yield start


@pytest.fixture(params=["sqlite", "postgresql"])
def database_kind(request):
    return request.param


@pytest.fixture
def new_database(request, database_kind):
    """Makes the settings for an empty database of each kind in turn."""
    return partial(empty_database, request, database_kind)


def empty_database(request, kind):
    if kind == "sqlite":
        return {}
    return {"database_url": request.getfixturevalue("postgres").new_database()}
