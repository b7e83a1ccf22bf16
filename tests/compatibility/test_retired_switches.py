"""A home that release 0.2.0 wrote with its policy switches off.

Model `lenient` has all three off in policy 3, and decisions that each of them changed. Model
`strict` has them on. Ann's pending changes turn one on in `lenient`, turn one off in `strict`, and
set `strict`'s `min_reason_points` to 3 beside a switch that stays on.
"""

import json
import shutil

import pytest

from lendkern.decisioning.retired_switches import ALL_ON
from tests.harness import ok, problem
from tests.in_process import ThreadServer, run_command
from tests.needs import ROOT
from tests.people import approve, bearer, pending, run

WRITTEN = ROOT / "tests/releases/0.2.0/switches_off"
KEYS = json.loads((WRITTEN / "keys.json").read_text())
POLICY = "/v1/models/lenient/policy"
USUAL = {"x": 0, "debt": 400, "year": 2024}


@pytest.fixture(scope="module", params=["in place", "restored"])
def upgraded(request, tmp_path_factory):
    home, backup = tmp_path_factory.mktemp("switches") / "home", WRITTEN / "backup.zip"
    if request.param == "restored":
        run_command(home, "restore", backup).check_returncode()
    else:
        shutil.unpack_archive(backup, home)
    with ThreadServer(home) as server:
        server.headers.update(bearer(KEYS["ann"]))
        yield server


def recorded(server):
    decisions = ok(server.get("/v1/decisions", params={"model": "lenient"}))["decisions"]
    return [record for record in decisions if record["policy_version"] == 3]


def assert_decides_with_the_switches_on(server):
    outage = server.score("lenient", USUAL | {"debt": None})
    assert (outage["decision"], outage["warnings"][0]["code"]) == ("refer", "unseen_empty")
    assert ok(server.post(f"/v1/decisions/{outage['decision_id']}/replay"))["matches"]
    assert server.score("lenient", USUAL | {"year": 9999})["warnings"] == []
    assert server.score("lenient", USUAL | {"x": 1.2})["reasons"][0]["text"] == "x is 1.2"


def test_only_a_policy_with_a_switch_off_gets_a_new_version_and_only_once(upgraded):
    assert run(upgraded, "policy", "lenient")[0] == 0  # a second start
    events = ok(upgraded.get("/v1/events"))["events"]
    upgrades = [(e["model"], e["detail"]) for e in events if e["action"] == "policy_upgraded"]
    assert upgrades == [("lenient", {"policy_version": 4, **ALL_ON})]
    old, new = (ok(upgraded.get(POLICY, params={"version": number})) for number in (3, 4))
    assert {field for field in old if old[field] != new[field]} == {"version", "created_at", "etag"}


def test_old_decisions_replay_and_new_ones_have_the_switches_on(upgraded):
    decisions = recorded(upgraded)
    assert len(decisions) == 7
    for record in decisions:
        assert ok(upgraded.post(f"/v1/decisions/{record['decision_id']}/replay"))["matches"]
    outage = next(record for record in decisions if record["applicant"]["debt"] is None)
    assert (outage["decision"], outage["warnings"]) == ("approve", [])
    assert_decides_with_the_switches_on(upgraded)


def test_a_pending_change_stands_unless_it_turns_a_switch_off_or_its_policy_was_upgraded(upgraded):
    harmless, turns_off, overtaken = ok(upgraded.get("/v1/changes"))["changes"][-3:]
    assert (turns_off["status"], overtaken["status"]) == ("void", "void")
    assert "turns off strict_warnings" in turns_off["reason"]
    problem(approve(upgraded, turns_off, KEYS["bob"]), 409, "change_void")
    ok(approve(upgraded, harmless, KEYS["bob"]))
    assert ok(upgraded.get("/v1/models/strict/policy"))["min_reason_points"] == 3


def test_going_back_to_an_old_policy_leaves_the_switches_on(upgraded, tmp_path):
    file = tmp_path / "policy.json"
    assert run(upgraded, "policy", "lenient", "--version", 3, "--output", file)[0] == 0
    change = pending(upgraded.put(POLICY, json=json.loads(file.read_text())))
    ok(approve(upgraded, change, KEYS["bob"]))
    assert ok(upgraded.get(POLICY))["version"] == 5
    assert_decides_with_the_switches_on(upgraded)


@pytest.mark.parametrize("switch", ALL_ON)
def test_a_client_that_sends_a_switch_is_told_to_leave_it_out(server, model, switch):
    path = f"/v1/models/{model}/policy"
    for method, route in (("PUT", path), ("POST", f"{path}/check"), ("POST", f"{path}/simulate")):
        refusal = problem(server.request(method, route, json={switch: False}), 422)
        assert f"leave out {switch}: always on" in refusal["detail"]
