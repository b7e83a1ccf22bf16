"""The service keeps to its OpenAPI document."""

import os
import subprocess
import sys

import pytest

from tests.harness import ADMIN_KEY, ok
from tests.in_process import ThreadServer

JSON = "application/json"
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)
# For a longer search, for example: LENDKERN_TEST_FUZZ="--max-examples=200 --seed=7"
EFFORT = os.environ.get("LENDKERN_TEST_FUZZ", "--max-examples=5 --seed=0 --phases=examples,fuzzing")


@pytest.fixture(scope="module")
def retail(tmp_path_factory):
    """A server on which the document's training example has run."""
    with ThreadServer(tmp_path_factory.mktemp("retail") / "home") as server:
        server.paths = ok(server.get("/openapi.json"))["paths"]
        content = server.paths["/v1/models/{name}/train"]["post"]["requestBody"]["content"]
        ok(server.post("/v1/models/retail/train?wait=true", json=content[JSON]["example"]), 201)
        yield server


def test_the_examples_work_as_they_stand(retail):
    """In the document's order. An id is that of the last thing made; files have no examples."""
    ids, failed = {}, {}
    for template, operations in retail.paths.items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {"content": {JSON: {"example": None}}})["content"]
            if method == "delete" or template.endswith("/retire") or JSON not in body:
                continue
            if template.startswith("/v1/changes/"):  # there are none without a second approver
                continue
            if "/provisions/{id}" in template:  # one is made from a file
                continue
            an_id = ids.get(template.rpartition("/{id}")[0])
            required = [p for p in operation.get("parameters", ()) if p["required"]]
            path = template.format(**{p["name"]: parameter_example(p, an_id) for p in required})
            response = retail.request(method, path, json=body[JSON]["example"])
            if not response.is_success:
                failed[f"{method} {template}"] = response.text
            elif template.endswith("/score"):
                ids["/v1/decisions"] = response.json()["decision_id"]
            elif "location" in response.headers:
                collection, _, ids[collection] = response.headers["location"].rpartition("/")
    assert not failed, "\n".join(map(str, failed.items()))
    assert {"/v1/decisions", "/v1/jobs"} <= set(ids)


def parameter_example(parameter, an_id):
    if "examples" in parameter:
        return next(iter(parameter["examples"].values()))["value"]
    return parameter["schema"].get("enum", [an_id])[0]


@pytest.mark.slow
def test_no_generated_request_gets_a_5xx_or_a_reply_outside_its_schema(retail, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{retail.url}/openapi.json"]
    command += [f"--header=Authorization: Bearer {ADMIN_KEY}", f"--checks={','.join(CHECKS)}"]
    command += ["--generation-database=none", "--suppress-health-check=all", "--max-redirects=0"]
    command += ["--exclude-operation-id=archive_model"]  # it would leave nothing to score with
    env = os.environ | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(
        [*command, *EFFORT.split()], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "unexpected_error" not in retail.log.read_text()
