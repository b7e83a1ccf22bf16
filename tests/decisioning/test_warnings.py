"""Decisions on values that training never met."""

import numpy as np
import pytest

from lendkern.decisioning.policy import Policy
from lendkern.decisioning.retired_switches import RetiredSwitches
from lendkern.metrics.stability import measure_drift
from tests.books import decide, model_of, plain

SAFE = {"income": 90000, "bureau": 760, "debts": 0, "home": "own", "year": 2023, "desk": "A"}
RISKY = SAFE | {"income": 9000, "bureau": 520, "debts": 4}
RELEASED = Policy.for_replay({})


@pytest.fixture(scope="module", params=["tuned", "exact"])
def model(request):
    rows = [row | {"year": 2023, "desk": "A"} for row in plain(600)]
    return model_of(rows, method=request.param, features={"bureau": {"special": [-1]}})


def said(model, applicant, policy=None):
    (decision,) = decide(model, applicant, policy=policy)
    warnings = [(warning.code, warning.feature) for warning in decision["warnings"]]
    return decision["decision"], warnings, [reason["code"] for reason in decision["reasons"]]


@pytest.mark.parametrize(("applicant", "usually"), [(SAFE, "approve"), (RISKY, "decline")])
@pytest.mark.parametrize(
    ("column", "value", "warning", "reason"),
    [
        ("home", None, "unseen_empty", "home.not_supplied"),
        ("debts", None, "unseen_empty", "debts.not_supplied"),
        ("debts", -3, "out_of_range", "debts.out_of_range"),
        ("bureau", -1, "unseen_special", "bureau.special"),
    ],
)
def test_signs_of_a_broken_feed_refer_whatever_pd_says(
    model, applicant, usually, column, value, warning, reason
):
    assert said(model, applicant)[:2] == (usually, [])
    changed = applicant | {column: value}
    decision, warnings, reasons = said(model, changed)
    assert (decision, warnings, reasons[0]) == ("refer", [(warning, column)], reason)
    assert "score again" in decide(model, changed)[0]["warnings"][0].message
    assert said(model, changed, RELEASED)[1] == []
    for policy in (Policy(refer_on_warning=False), Policy(exempt_columns=[column.upper()])):
        assert said(model, changed, policy)[:2] == (said(model, changed, RELEASED)[0], warnings)


def test_a_negative_value_is_called_that(model):
    (decision,) = decide(model, SAFE | {"debts": -1})
    assert decision["reasons"][0]["text"] == "Debts is negative, unlike in any past loan"


def test_an_unseen_category_leaves_a_decline_standing(model):
    assert said(model, RISKY | {"home": "boat"})[:2] == ("decline", [("unseen_category", "home")])


@pytest.mark.parametrize("change", [{"year": 9999}, {"year": None}, {"desk": "B"}])
def test_a_column_that_was_constant_is_drift_and_refers_nobody(model, change):
    assert said(model, SAFE | change) == ("approve", [], [])
    assert decide(model, SAFE | change)[0]["pd"] == pytest.approx(
        decide(model, SAFE)[0]["pd"], abs=1e-6
    )
    heeds_constants = Policy(retired=RetiredSwitches(ignore_constant_columns=False))
    assert said(model, SAFE | change, heeds_constants)[0] == "refer"


def test_drift_sees_a_constant_change(model):
    X = np.tile([30000, 660, 2, 1, 2024, 0.0], (200, 1))
    counts = np.array(
        [np.bincount(b, minlength=256) for b in model.bins.assign(X, np.zeros(200)).T]
    )
    year = measure_drift(model.bins.baselines, counts).features["year"]
    assert (year.status, [b.label for b in year.bins]) == ("alert", ["2023", "over 2023"])


def test_no_value_at_all_refers_even_where_each_column_was_sometimes_empty():
    rows = plain(600)
    for place, row in enumerate(rows[:200]):
        row[list(row)[place % 4]] = None
    model = model_of(rows)
    nothing = dict.fromkeys(model.columns.column_index)
    decision, warnings, reasons = said(model, nothing)
    assert (decision, warnings, reasons[0]) == ("refer", [("unseen_empty", None)], "no_values")
    assert said(model, nothing | {"income": 90000, "bureau": 760}) == ("approve", [], [])


def test_ordinary_applicants_hardly_ever_warn(model):
    applicants = [row | {"year": 2024, "desk": "B"} for row in plain(2000, seed=1)]
    assert np.mean([bool(decision["warnings"]) for decision in decide(model, *applicants)]) < 0.01
