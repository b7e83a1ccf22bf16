"""What proxies and load balancers expect."""

import re

import pytest

from tests.harness import SAFE, SPEC, loans, ok, problem
from tests.in_process import ThreadServer
from tests.traffic import give


@pytest.fixture(scope="module")
def prefixed(tmp_path_factory, model_file):
    with ThreadServer(
        tmp_path_factory.mktemp("prefix") / "home", "--root-path", "/risk/lk"
    ) as server:
        give(server, "retail", model_file)
        yield server


@pytest.mark.parametrize("prefix", ["", "/risk/lk"], ids=["stripped", "passed on"])
def test_the_service_works_under_a_prefix(prefixed, prefix):
    ok(prefixed.post(f"{prefix}/v1/models/retail/score", json={"applicant": SAFE}))
    queued = prefixed.post(f"{prefix}/v1/models/other/train", json={**SPEC, "rows": loans(20)})
    assert queued.headers["location"] == f"/risk/lk/v1/jobs/{ok(queued, 202)['id']}"
    assert ok(prefixed.get(f"{prefix}/openapi.json"))["servers"] == [{"url": "/risk/lk"}]
    assert ok(prefixed.get(f"{prefix}/v2/models/absent"), 404).keys() == {"error"}
    addresses = re.findall(
        r"""(?:src=|href=|url: )["']([^"']+)""", prefixed.get(f"{prefix}/docs").text
    )
    assert len(addresses) >= 3
    for address in addresses:
        assert (address.startswith("/risk/lk/"), prefixed.get(address).status_code) == (True, 200)
    assert 'route="/v1/models/{name}/score"' in prefixed.get(f"{prefix}/metrics").text


def test_the_console_is_found_without_its_last_slash(prefixed):
    assert prefixed.get("/risk/lk").headers["location"] == "/risk/lk/"


@pytest.mark.parametrize(
    "path", ["/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"]
)
def test_a_health_route_answers_head(server, path):
    reply = server.head(path, headers={"Authorization": ""})
    assert (reply.status_code, reply.content) == (200, b"")


def test_a_refused_key_gets_the_challenge_of_rfc_6750(server):
    def challenge(status, headers):
        problem(reply := server.get("/v1/models", headers=headers), status)
        return reply.headers["www-authenticate"].removeprefix('Bearer realm="lendkern"')

    assert challenge(401, {"Authorization": ""}) == ""
    assert challenge(401, {"Authorization": "Bearer wrong"}) == ', error="invalid_token"'
    assert challenge(403, server.key("score")) == ', error="insufficient_scope"'
