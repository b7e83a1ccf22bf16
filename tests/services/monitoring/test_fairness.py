import json
from datetime import UTC, datetime

import pandas as pd
import pytest

from lendkern.metrics.intervals import ratio_interval
from tests.audited import AUDITED, audited_loans, fairness
from tests.harness import SAFE, as_csv, ok, problem
from tests.in_process import ThreadServer
from tests.lending import applications, decide_earlier, erase, set_alias, train
from tests.strategies import put, rule, simulate

AGES = ["under 30", "30 to under 50", "50 or more"]


@pytest.fixture
def audited(server, name):
    train(server, name, audited_loans(), features=AUDITED)
    return name


def by_pandas(rows, verdicts):
    frame = pd.DataFrame(rows).assign(verdict=verdicts).fillna({"sex": "(not supplied)"})
    frame["age"] = pd.cut(frame.age, [0, 30, 50, 200], right=False, labels=AGES).astype(str)
    return {column: pd.crosstab(frame[column], frame.verdict) for column in ("sex", "age")}


def assert_equal(columns, tables):
    assert columns.keys() == tables.keys()
    for column, table in tables.items():
        sizes = table.sum(axis=1)
        rates = table.approve / sizes
        base = rates[sizes >= 30].idxmax()
        assert {group["group"] for group in columns[column]} == set(table.index)
        for group in columns[column]:
            label = group["group"]
            assert (group["decisions"], group["referred"]) == (sizes[label], table.refer[label])
            assert group["approval_rate"] == pytest.approx(rates[label])
            assert group["ratio"] == pytest.approx(rates[label] / rates[base])
            assert group["is_reference"] == (label == base)
            reach = ratio_interval(rates[label], sizes[label], rates[base], sizes[base])
            assert group["ratio_interval"] == pytest.approx((1, 1) if label == base else reach)


def low(found):
    return [w["message"] for w in found["warnings"] if w["code"] == "low_approval_ratio"]


def test_figures_equal_pandas_with_rules_and_overrides_and_no_trial_or_erased(server, audited):
    ok(put(server, audited, rules=[rule("poor", "income < 30000")]))
    rows = audited_loans(2300, seed=1)  # more than two chunks
    asked = applications(rows, audited)
    for request in asked[::3]:
        request["applicant"]["SEX"] = request["applicant"].pop("sex")
    decisions = server.batch(audited, asked)
    server.batch(audited, applications(rows[:200]), trial=True)
    verdicts = [decision["decision"] for decision in decisions]
    assert any(decision["rules"] for decision in decisions)
    for place, said in [*((n, "approve") for n in range(12)), *((n, "decline") for n in range(5))]:
        body = {"decision": said, "by": "b", "reason": "r"}
        ok(server.post(f"/v1/decisions/{decisions[place]['decision_id']}/override", json=body))
        verdicts[place] = said
    ok(erase(server, f"{audited}-C0"), 201)

    found = fairness(server, audited)
    assert (found["decisions"], found["overridden"], found["erased"]) == (2299, 11, 1)
    assert_equal(found["columns"], by_pandas(rows[1:], verdicts[1:]))
    assert [group["group"] for group in found["columns"]["age"]] == AGES
    female = next(group for group in found["columns"]["sex"] if group["group"] == "female")
    assert any(f"“female” is approved at {female['ratio']:.3f}" in own for own in low(found))


def test_a_period_a_policy_or_a_version_can_be_chosen(server, audited):
    def decide(count, month):
        at = datetime(2020, month, 28, 23, 59, tzinfo=UTC)
        decide_earlier(server, audited, applications(audited_loans(count)), at)

    decide(10, 1)
    policy = ok(put(server, audited, approve_below=0.01))["version"]
    decide(20, 2)
    train(server, audited, audited_loans(seed=4), features=AUDITED)
    ok(set_alias(server, audited, "champion", 2))
    decide(40, 3)
    for count, query in [
        (70, {}),
        (20, {"since": "2020-02-01", "until": "2020-02-28"}),
        (60, {"policy_version": policy}),
        (20, {"policy_version": policy, "version": 1}),
        (0, {"since": "2021-01-01"}),
    ]:
        found = fairness(server, audited, **query)
        assert found["decisions"] == sum(g["decisions"] for g in found["columns"]["sex"]) == count


def test_bands_and_the_reference_come_from_the_request_or_else_the_spec(server, name):
    features = AUDITED | {"sex": {"kind": "audit", "reference": "Female"}}
    train(server, name, audited_loans(), features=features)
    rows = audited_loans(300, seed=1)
    ok(server.post(f"/v1/models/{name}/score/batch", json={"applications": applications(rows)}))

    def groups(column, **query):
        found = fairness(server, name, column=column, **query)["columns"]
        [own] = found.values()
        base = next(group["group"] for group in own if group["is_reference"])
        return {group["group"]: group["decisions"] for group in own}, base

    assert groups("sex")[1] == "female"
    assert groups("Sex", reference="(not supplied)")[1] == "(not supplied)"
    young = sum(row["age"] < 40 for row in rows)
    assert groups("age", bands=40, reference=18) == (
        {"under 40": young, "40 or more": 300 - young},
        "under 40",
    )
    assert groups("age", bands="25,40") == groups("age", bands=[25, 40])
    assert groups("housing")[0] == pd.DataFrame(rows).housing.value_counts().to_dict()
    misspelt = fairness(server, name, column="sex", reference="'; --")["warnings"]
    assert "reference_not_found" in [warning["code"] for warning in misspelt]


def test_what_cannot_be_answered_is_refused_or_said(server, audited):
    def refused(status, code=None, **query):
        problem(server.get(f"/v1/models/{audited}/fairness", params=query), status, code)

    refused(422, "unknown_column", column="shoe")
    refused(422, reference="male")  # of which column?
    for bands in ("40,30", "nan", "old", "1,1"):
        refused(422, column="age", bands=bands)
    refused(422, since="2026-03-01", until="2026-02-01")
    refused(404, "unknown_policy", policy_version=9)
    refused(404, "unknown_version", version=9)
    problem(server.get("/v1/models/nobody/fairness"), 404, "unknown_model")
    problem(server.get(f"/v1/models/{audited}/fairness", headers=server.key("score")), 403)

    server.score(audited, SAFE)
    assert {w["code"] for w in fairness(server, audited)["warnings"]} == {"group_not_supplied"}
    train(server, audited)
    found = fairness(server, audited, version=2)
    assert (found["columns"], found["warnings"][0]["code"]) == ({}, "no_audit_columns")


def test_a_simulation_gives_the_ratios_that_each_policy_really_gives(server, audited):
    rows = audited_loans(600, seed=2)
    before = [d["decision"] for d in server.batch(audited, applications(rows))]
    proposal = {"rules": [rule("poor", "income < 40000")]}
    on_record = ok(simulate(server, audited, **proposal))
    path, parts = f"/v1/models/{audited}/policy/simulate", {"policy": json.dumps(proposal)}
    on_file = ok(server.post(path, files={"file": as_csv(rows)}, data=parts))
    ok(put(server, audited, **proposal))
    after = [d["decision"] for d in server.batch(audited, applications(rows))]
    for found in (on_record, on_file):
        assert_equal(found["fairness"]["current"], by_pandas(rows, before))
        assert_equal(found["fairness"]["proposed"], by_pandas(rows, after))
        assert any("Under the proposal, sex “female”" in own for own in low(found))


def test_the_lender_sets_the_threshold(home):
    with ThreadServer(home, fairness_threshold=0.05) as server:
        train(server, "m", audited_loans(), features=AUDITED)
        server.batch("m", applications(audited_loans(600, seed=1)))
        found = fairness(server, "m")
        assert min(group["ratio"] for group in found["columns"]["sex"]) < 0.8
        assert (found["threshold"], low(found), low(ok(simulate(server, "m")))) == (0.05, [], [])
