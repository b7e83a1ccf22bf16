"""The package as users get it: built, installed with no extra, and run outside the checkout."""

import json
import re
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from contextlib import ExitStack

import pytest

from tests.engines import Dask, new_bucket, running, started_postgres, started_s3
from tests.harness import RISKY, SPEC, Server, as_csv, environment, eventually, loans, ok
from tests.issuer import started_issuer
from tests.needs import ROOT
from tests.people import bearer

NEWEST_PYTHON = "3.15"
UV = (sys.executable, "-m", "uv", "pip")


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


def declared(*extras):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    optional = [line for extra in extras for line in project["optional-dependencies"][extra]]
    return project["dependencies"] + optional


def test_the_lowest_declared_versions_train_and_score(dist, tmp_path, monkeypatch):
    """With every extra in use: PostgreSQL, S3, Dask and sign-in."""
    lowest = [line.replace(">=", "==") for line in declared("postgres", "s3", "dask", "oidc")]
    programs, wheel = tmp_path / "venv/bin", next(dist.glob("*.whl"))
    run(sys.executable, "-m", "venv", programs.parent)
    run(*UV, "install", "--quiet", "--python", programs / "python", wheel, *lowest)
    with ExitStack() as stack:
        endpoint = stack.enter_context(started_s3(tmp_path))
        issuer = stack.enter_context(started_issuer())
        settings = issuer.settings | {
            "database_url": stack.enter_context(started_postgres()).new_database(),
            "storage_url": new_bucket(endpoint, monkeypatch),
            "dask_scheduler": Dask(tmp_path, stack, programs / "python").address,
        }
        server = Server(tmp_path / "home", **settings)
        serve = [programs / "lendkern", "serve", "--port", str(server.port)]
        server.process = stack.enter_context(running(serve, server.log, env=server.env))
        eventually(server.is_ready)
        ok(server.upload("retail", as_csv(loans()), SPEC), 201)
        ok(server.get("/v1/keys", headers=bearer(issuer.token())))
        ok(server.get("/v1/keys", headers=bearer(issuer.token(aud="other"))), 401)
        ok(server.post("/v1/sign-in/begin", json={"redirect_uri": server.url}))
        decision = server.score("retail", RISKY)
        batch = server.post("/v1/models/retail/score/batch", files={"file": as_csv([RISKY])})
        assert ok(batch)["results"][0]["pd"] == pytest.approx(decision["pd"])
        assert ok(server.post(f"/v1/decisions/{decision['decision_id']}/replay"))["matches"]
        for page in ("/metrics", "/openapi.json", "/v1/models/retail/versions/1/report.html"):
            assert server.get(page).status_code == 200, page
    (file := tmp_path / "loans.csv").write_bytes(as_csv(loans()))
    local = {"env": environment(tmp_path / "local"), "cwd": tmp_path}
    run(
        programs / "lendkern",
        "train",
        file,
        "--model=m",
        "--target=status",
        "--bad=default",
        **local,
    )
    run(programs / "lendkern", "score", file, "--model=m", "--output=decisions.csv", **local)
    assert len((tmp_path / "decisions.csv").read_text().splitlines()) == 301


def test_a_plain_install_needs_no_compiler_on_the_newest_python():
    """By uv, since pip checks Requires-Python against the Python that runs it."""
    wheels_only = ["--only-binary=:all:", f"--python-version={NEWEST_PYTHON}"]
    assert "numpy==" in run(*UV, "compile", *wheels_only, "-", input="\n".join(declared()))
