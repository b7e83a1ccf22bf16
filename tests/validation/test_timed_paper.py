"""A timed model's report as people read it: under a policy, on paper and in a terminal."""

import numpy as np
import pytest

from tests.harness import ok
from tests.timed_books import SHAPES, TIMED_SPEC, timed_book, timed_rows

NAME, PATH = "timed-paper", "/v1/models/timed-paper/versions/1/report"
LOANS, SHAPE = 3000, SHAPES["fast growth"]
GRADES = [{"name": "A", "below": 0.12}, {"name": "B", "below": 1}]


@pytest.fixture(scope="module")
def report(server):
    features = {"housing": {"kind": "audit"}}
    server.train(NAME, timed_rows(LOANS, SHAPE), **TIMED_SPEC, features=features, C=1)
    rule = {"code": "debt", "when": "debt > 0.5", "action": "refer", "text": "Debt"}
    policy = {"grades": GRADES, "rules": [rule], "approve_below": 0.999, "decline_from": 1}
    ok(server.put(f"/v1/models/{NAME}/policy", json=policy))
    return ok(server.get(PATH, params={"policy": 2}))


def test_default_rates_under_a_policy_are_those_of_the_loans_whole_life(report):
    export, truth = timed_book(LOANS, SHAPE)
    under, indebted = report["policy"], export["debt"] > 0.5
    assert report["defaults"] / LOANS < 0.6 * truth["bad"].mean()
    (rule,) = under["rules"]
    assert rule["fired"] == pytest.approx(indebted.mean())
    assert rule["default_rate"] == pytest.approx(truth["bad"][indebted].mean(), rel=0.2)
    verdicts, tested = (
        under["verdicts"],
        export["granted"].rank() > LOANS - report["validation_rows"],
    )
    assert verdicts["referral_rate"] == pytest.approx(indebted[tested].mean(), abs=0.01)
    for group, stored in zip(under["groups"]["housing"], report["groups"]["housing"], strict=True):
        assert group["default_rate"] == pytest.approx(stored["default_rate"])
    assert sum(grade["share"] * verdicts["rows"] for grade in under["grades"]) == pytest.approx(
        report["validation_rows"]
    )
    assert all(0.001 < grade["p_value"] < 0.999 for grade in under["grades"])


def test_each_grade_has_a_predicted_and_an_observed_curve(report):
    safe, risky = curves = report["policy"]["curves"]
    assert [curve["label"] for curve in curves] == ["A", "B"]
    assert safe["loans"] + risky["loans"] == LOANS
    assert safe["predicted"][-1] < 0.12 < risky["predicted"][-1]
    for curve in curves:
        assert np.allclose(curve["observed"][:12], curve["predicted"][:12], atol=0.02)
