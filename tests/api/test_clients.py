"""The clients that loan systems already use, each run for real in their own environment."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests import needs
from tests.harness import ADMIN_KEY, RISKY, SAFE, loans, ok

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).with_name("clients")


@pytest.fixture(scope="module")
def programs():
    return needs.outside_programs()


def run(programs, *arguments, given="", **env):
    env = {"PATH": f"{programs}{os.pathsep}{os.defpath}", **env}
    arguments = list(map(str, arguments))
    done = subprocess.run(arguments, input=given, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("script", ["with_triton.py", "with_kserve.py"])
def test_an_inference_client_gets_the_decisions_of_v1(server, model, programs, script):
    got = json.loads(run(programs, "python", SCRIPTS / script, server.url, ADMIN_KEY, model))
    applicants = [RISKY, {**SAFE, "income": None}]
    assert got["up"] == [True, True]
    assert got["model_ready"] == [True, False]
    assert got["id"] == "r-1"
    assert got["pd"] == pytest.approx([server.score(model, a)["pd"] for a in applicants])
    recorded = [ok(server.get(f"/v1/decisions/{id}"))["applicant"] for id in got["decision_id"]]
    assert recorded == applicants
    assert "housing" in got["refusal"]


def test_a_generated_client_trains_and_scores(server, name, programs, tmp_path):
    document = tmp_path / "openapi.json"
    document.write_bytes(server.get("/openapi.json").content)
    options = ("--meta=none", "--fail-on-warning", f"--output-path={tmp_path / 'generated'}")
    run(programs, "openapi-python-client", "generate", f"--path={document}", *options)
    script = ("python", SCRIPTS / "with_generated.py", server.url, ADMIN_KEY, name)
    got = json.loads(run(programs, *script, given=json.dumps(loans()), PYTHONPATH=str(tmp_path)))
    direct = server.score(name, RISKY)
    assert got == {
        "version": 1,
        "pd": pytest.approx(direct["pd"]),
        "reasons": [reason["code"] for reason in direct["reasons"]],
        "recorded": RISKY,
        "batch": ["Decision", "Refusal"],
        "refused": 422,
    }
