import math

import pytest

from tests.harness import RISKY, SAFE, as_csv, loans, ok, problem
from tests.in_process import ThreadServer

SAID = ("decision", "pd", "score", "margin", "contributions", "reasons")


def said(decision):
    return {field: decision[field] for field in SAID}


def assert_same(one, other):
    assert one["decision"] == other["decision"]
    assert one["pd"] == pytest.approx(other["pd"], abs=1e-12)
    assert [r["code"] for r in one["reasons"]] == [r["code"] for r in other["reasons"]]


def test_a_decline_adds_up_and_gives_reasons(server, model):
    decision = server.score(model, RISKY, application_id=17)
    assert (decision["application_id"], decision["model"]) == ("17", model)
    odds = (1 - decision["pd"]) / decision["pd"]
    assert decision["score"] == pytest.approx(600 + 20 * math.log2(odds / 50))
    points = decision["base_score"] + sum(decision["contributions"].values())
    assert points == pytest.approx(decision["score"])
    codes = {reason["code"] for reason in decision["reasons"]}
    assert {"income.too_low", "debt.too_high"} <= codes


def test_an_applicant_gets_one_answer_alone_and_in_any_batch(server, model):
    alone = server.score(model, RISKY)
    crowd = [{"applicant": row} for row in loans(300, seed=5)]
    crowd[3] = crowd[200] = {"applicant": RISKY}
    results = server.batch(model, crowd)
    assert len({result["decision_id"] for result in results}) == 300
    assert_same(alone, results[3])
    assert_same(alone, results[200])
    as_file = server.post(f"/v1/models/{model}/score/batch", files={"file": as_csv([SAFE, RISKY])})
    assert_same(alone, ok(as_file)["results"][1])


def test_fields_are_matched_by_name_and_a_misspelling_is_refused(server, model):
    swapped = dict(reversed(RISKY.items()))
    assert said(server.score(model, swapped)) == said(server.score(model, RISKY))
    misspelt = {"incme": 16000, "debt": 0.8, "housing": "rent"}
    refusal = problem(server.post(f"/v1/models/{model}/score", json={"applicant": misspelt}), 422)
    assert {error["field"] for error in refusal["errors"]} == {"income", "incme"}


def test_a_bad_row_fails_alone(server, model):
    wrong = {"application_id": "B", "applicant": {**SAFE, "income": "plenty"}}
    first, second, third, last = server.batch(
        model, [{"applicant": SAFE}, wrong, "nonsense", {"applicant": RISKY}]
    )
    assert (first["decision"], last["decision"]) == ("approve", "decline")
    assert second["application_id"] == "B"
    assert [(e["row"], e["field"]) for e in second["error"]["errors"]] == [(2, "income")]
    assert "decision" not in third


def test_an_unseen_category_is_never_approved_by_default(server, model):
    assert server.score(model, {**SAFE, "housing": " OWN "})["warnings"] == []
    unseen = {**SAFE, "housing": "houseboat"}
    decision = server.score(model, unseen)
    assert (decision["decision"], decision["warnings"][0]["code"]) == ("refer", "unseen_category")
    assert decision["reasons"]
    ok(server.put(f"/v1/models/{model}/policy", json={"refer_on_warning": False}))
    assert server.score(model, unseen)["decision"] == "approve"


def test_a_link_to_an_unknown_customer_is_a_warning(server, name):
    rows = [{**row, "id": f"C{place}"} for place, row in enumerate(loans())]
    links = [{"a": f"C{place}", "b": f"C{place + 1}"} for place in range(0, 200, 2)]
    server.train(name, rows, id="id", links=links, kernel={"link_gamma": 0.5})
    alone = server.score(name, SAFE)
    stranger = server.score(name, SAFE, links=[{"to": "nobody-we-know"}])
    assert said(stranger) == said(alone)
    assert [warning["code"] for warning in stranger["warnings"]] == ["unknown_link"]
    linked = server.score(name, {**SAFE, "id": "C-new"}, links=[{"to": "C0"}])
    assert linked["contributions"]["links"] != 0
    assert ok(server.get(f"/v1/decisions/{linked['decision_id']}"))["customer_id"] == "C-new"


def test_the_decision_follows_pd_alone(server, name):
    rows = sorted(loans(60), key=lambda row: row["income"])
    rows = [
        {**r, "status": "default" if n in (0, 1, 2, 4, 7, 11) else "ok"} for n, r in enumerate(rows)
    ]
    server.train(name, rows)
    policy = ok(server.get(f"/v1/models/{name}/policy"))
    assert (policy["approve_below"], policy["decline_from"]) == pytest.approx((0.1, 2 / 11))
    sweep = [{"applicant": {**SAFE, "income": row["income"]}} for row in rows]
    results = server.batch(name, sweep)
    for result in results:
        band = (result["pd"] >= policy["approve_below"]) + (result["pd"] >= policy["decline_from"])
        assert result["decision"] == ("approve", "refer", "decline")[band]
    assert len({result["decision"] for result in results}) > 1


def test_a_scaling_survives_a_restart_and_an_export(home):
    with ThreadServer(home) as server:
        server.train("first", scaling={"score": 700, "odds": 50, "pdo": 35})
        before = server.score("first", RISKY)
        odds = (1 - before["pd"]) / before["pd"]
        assert before["score"] == pytest.approx(700 + 35 * math.log2(odds / 50))
        server.restart()
        file = server.get("/v1/models/first/versions/1/export?format=lendkern").content
        ok(server.post("/v1/models/copy/import", files={"file": file}), 201)
        for name in ("first", "copy"):
            assert said(server.score(name, RISKY)) == said(before)
