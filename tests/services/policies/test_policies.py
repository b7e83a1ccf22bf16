import pytest

from tests.harness import RISKY, SAFE, loans, ok, problem


def test_cutoffs_set_directly_by_rate_and_by_cost(server, model):
    path = f"/v1/models/{model}/policy"
    assert ok(server.get(path))["default_cutoffs"]
    ok(server.put(path, json={"approve_below": 0, "decline_from": 1}))
    decision = server.score(model, SAFE)
    assert (decision["decision"], decision["policy_version"]) == ("refer", 2)
    by_cost = ok(server.put(path, json={"loss": 900, "gain": 100}))
    assert by_cost["approve_below"] == by_cost["decline_from"] == pytest.approx(0.1)
    ok(server.put(path, json={"approval_rate": 0.7}))
    results = server.batch(model, [{"applicant": row} for row in loans(1000, seed=9)])
    assert sum(r["decision"] == "approve" for r in results) == pytest.approx(700, abs=70)
    assert ok(server.get(path, params={"version": 2}))["decline_from"] == 1
    assert ok(server.put(path, json={"default_cutoffs": True}))["default_cutoffs"]


@pytest.mark.parametrize(
    "body",
    [{}, {"approve_below": 0.5, "decline_from": 0.2}, {"loss": 5}, {"approve_below": 1.5}],
)
def test_a_senseless_policy_is_refused(server, model, body):
    problem(server.put(f"/v1/models/{model}/policy", json=body), 422)
    assert ok(server.get(f"/v1/models/{model}/policy"))["version"] == 1


def test_a_lender_rewords_a_reason(server, model):
    def text():
        reasons = server.score(model, RISKY)["reasons"]
        return next(reason["text"] for reason in reasons if reason["code"] == "income.too_low")

    path, built_in = f"/v1/models/{model}/reasons", text()
    ok(server.put(path, json={"wording": {"income.too_low": "Einkommen zu gering"}}))
    assert text() == "Einkommen zu gering"
    problem(server.put(path, json={"wording": {"incme.too_low": "x"}}), 422, "unknown_reason_code")
    ok(server.put(path, json={"wording": {"income.too_low": None}}))
    assert text() == built_in


def test_safeguards_are_on_for_a_new_model_and_each_can_be_changed_alone(server, model):
    path, outage = f"/v1/models/{model}/policy", SAFE | {"debt": None}
    policy = ok(server.get(path))
    assert policy["refer_on_warning"] and policy["exempt_columns"] == []
    referred = server.score(model, outage)
    assert (referred["decision"], referred["warnings"][0]["code"]) == ("refer", "unseen_empty")

    ok(server.put(path, json={"exempt_columns": ["Debt"]}))
    merged = [{"code": "means", "columns": ["income", "debt"], "text": "The loan is unaffordable"}]
    ok(server.put(path, json={"merged_reasons": merged}))
    policy = ok(server.put(path, json={"min_reason_points": 500}))
    assert (policy["exempt_columns"], policy["merged_reasons"]) == (["Debt"], merged)
    assert server.score(model, outage)["decision"] == "approve"
    assert [r["text"] for r in server.score(model, RISKY)["reasons"]] == [merged[0]["text"]]
    assert ok(server.get(f"/v1/models/{model}/reasons"))["wording"]["means"] == merged[0]["text"]
    assert ok(server.post(f"/v1/decisions/{referred['decision_id']}/replay"))["matches"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"exempt_columns": ["incme"]}, "'incme'"),
        ({"merged_reasons": [{"code": "a", "columns": ["dept"], "text": "t"}]}, "'dept'"),
        (
            {"merged_reasons": [{"code": c, "columns": ["debt"], "text": "t"} for c in "ab"]},
            "taken",
        ),
        ({"merged_reasons": [{"code": "links", "columns": ["debt"], "text": "t"}]}, "taken"),
    ],
)
def test_a_safeguard_that_names_the_wrong_thing_is_refused(server, model, body, cause):
    assert cause in problem(server.put(f"/v1/models/{model}/policy", json=body), 422)["detail"]
