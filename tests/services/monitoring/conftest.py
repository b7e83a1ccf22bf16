"""These tests run on each kind of database."""

import pytest

from tests.lending import train


@pytest.fixture
def server(server_on, database_kind):
    return server_on(database_kind)


@pytest.fixture
def model(server, name):
    train(server, name)
    return name
