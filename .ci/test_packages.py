"""The package as users get it: built, installed with no extra, and run outside the checkout."""

import json
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.engines import running
from tests.harness import Server, eventually
from tests.needs import ROOT


def run(*arguments, **options):
    return subprocess.run(
        arguments, check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The last commit, with data in models/ and nothing that tells a build to ignore it."""
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder)
    (folder / "models/lendkern.db").write_text("customers")
    (folder / ".gitignore").unlink()
    return folder


@pytest.fixture(scope="module")
def dist(clone):
    run(sys.executable, "-m", "build", clone)  # the wheel is built from the sdist
    return clone / "dist"


def test_the_sdist_holds_no_models(dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        top_level = {name.split("/")[1] for name in sdist.getnames()}
    assert "app" in top_level
    assert "models" not in top_level


def test_the_wheel_holds_every_file_of_the_package(clone, dist):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == set(run("git", "ls-files", cwd=clone / "app").splitlines())


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_serves_the_demo_and_trains(source, clone, dist, tmp_path):
    requirement = next(dist.glob("*.whl")) if source == "wheel" else f"git+{clone.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", requirement)
    server = Server(tmp_path / "home")
    serve = [tmp_path / "venv/bin/lendkern", "serve", "--demo", "--port", str(server.port)]
    with running(serve, server.log, cwd=tmp_path, env=server.env) as server.process:
        eventually(server.is_ready)
        printed_call = re.search("^curl .*", server.log.read_text(), re.MULTILINE)[0]
        assert json.loads(run("sh", "-c", printed_call))["model"] == "demo"
        assert server.train("retail")["version"] == 1
        assert [server.get(page).status_code for page in ("/", "/docs")] == [200, 200]
