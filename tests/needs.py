"""What some tests need beyond Python. They skip without it, except in CI, where they fail."""

import importlib
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
RELEASES = sorted((ROOT / "tests/releases").iterdir())
SHARED = Path(os.environ.get("LENDKERN_TEST_DATA", ROOT.parent / "shared"))


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)


def shared(name):
    """A file of the public benchmark data, such as `data/german.csv`."""
    path = SHARED / name
    return path if path.exists() else missing(f"{name} under LENDKERN_TEST_DATA")


def program(name):
    return shutil.which(name) or missing(f"the program {name}")


def module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the package {name}")


def outside_programs():
    """The folder of the programs whose pins conflict with ours."""
    folder = os.environ.get("LENDKERN_TEST_CLIENTS")
    if not folder:
        missing("LENDKERN_TEST_CLIENTS; see tests/api/clients/requirements.txt")
    return Path(folder).absolute() / "bin"
