import uuid

import pytest
from hypothesis import settings

from tests.harness import Server

pytest_plugins = ["tests.engines"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all tests that need no other. Each keeps to model names of its own."""
    with Server(tmp_path_factory.mktemp("server") / "home") as running:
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
