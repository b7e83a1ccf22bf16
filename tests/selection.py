"""Which tests are `slow`, and that a bare `pytest` leaves them out."""

from pathlib import Path

import pytest

SLOW_FOLDERS = [Path(__file__).parent / name for name in ("console", "faults")]
SLOW_PARAMETERS = ("postgresql", "postgresql and s3", "s3")  # their fixtures are asked for late
SLOW_FIXTURES = {"browser", "dask", "postgres", "s3_endpoint"}


def pytest_configure(config):
    """Paths or a `-m` on the command line choose the tests themselves."""
    if config.args_source != pytest.Config.ArgsSource.ARGS and not config.option.markexpr:
        config.option.markexpr = "not slow"


def pytest_ignore_collect(collection_path, config):
    return (config.option.markexpr == "not slow" and collection_path in SLOW_FOLDERS) or None


def pytest_itemcollected(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if (
        any(map(item.path.is_relative_to, SLOW_FOLDERS))
        or SLOW_FIXTURES.intersection(item.fixturenames)
        or any(isinstance(value, str) and value in SLOW_PARAMETERS for value in parameters)
    ):
        item.add_marker(pytest.mark.slow)
