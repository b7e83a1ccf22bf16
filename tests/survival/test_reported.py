"""Loan times from reported outcomes, under the ways in which lenders report."""

import numpy as np
import pytest

from lendkern.data.loan_times import UNKNOWN_LIFE
from lendkern.metrics.discrimination import auc
from lendkern.survival.reported import age_matched_weights, reported_times
from lendkern.survival.vintage_curves import incidence_curve

START, DEFAULT, PREPAYMENT = np.datetime64("2022-01-01"), 0.02, 0.03


def day(days):
    return START + np.asarray(days, "m8[D]")


def chance_by(months):
    return DEFAULT / (DEFAULT + PREPAYMENT) * (1 - (1 - DEFAULT - PREPAYMENT) ** months)


def report(ends_through, seen_on, count=40_000):
    """Half a year's loans, which end on their due days. A `seen_on` of None reports no running."""
    rng = np.random.default_rng(0)
    month, offset = START.astype("M8[M]") + rng.integers(0, 6, count), rng.integers(0, 28, count)
    decided = month.astype("M8[D]") + offset
    end = (month + rng.geometric(DEFAULT + PREPAYMENT, count)).astype("M8[D]") + offset
    ending = np.where(rng.random(count) < chance_by(np.inf), "defaulted", "repaid")
    ended = end <= day(ends_through)
    status = np.where(ended, ending, "running")
    dated = np.where(ended, end, seen_on(decided) if seen_on else end)
    rows = ended | bool(seen_on)
    return reported_times(
        decided[rows], dated[rows], dated[rows], status[rows], np.full(rows.sum(), 600)
    )


@pytest.mark.parametrize(
    ("ends_through", "seen_on"),
    [
        (200, lambda decided: day(200)),
        (500, lambda decided: day(200)),
        (700, lambda decided: decided + 365),
        (400, lambda decided: np.where(np.arange(len(decided)) % 50, day(400), day(190))),
    ],
    ids=["all at once", "ends sooner", "running once, at a year", "a few drop out"],
)
def test_the_share_of_defaults_is_that_expected_at_the_loans_ages(ends_through, seen_on):
    times, bad, observed = report(ends_through, seen_on)
    assert observed.mean() > 0.9
    assert bad[observed].mean() == pytest.approx(chance_by(times.age[observed]).mean(), rel=0.05)


@pytest.mark.parametrize("seen_on", [None, lambda decided: decided])
def test_loans_that_end_do_not_count_without_those_that_run(seen_on):
    assert not report(400, seen_on).observed.any()


def test_loans_past_their_term_count_without_any_running_one():
    decided, dated = day([0, 0, 0, 100]), day([59, 181, -5, 150])
    status = np.array(["defaulted", "repaid", "repaid", "defaulted"])
    times, _, observed = reported_times(decided, dated, dated, status, np.full(4, 6))
    assert observed.tolist() == [True, True, False, False]
    assert (times.life[:2].tolist(), times.age[:2].tolist()) == ([2, 6], [6, 6])


def test_an_undated_outcome_holds_at_the_latest_report():
    status, undated = np.array(["running", "defaulted"]), day(["NaT"] * 2)
    times, bad, _ = reported_times(day([0, 0]), undated, day([40, 125]), status, np.full(2, 36))
    assert (times.life.tolist(), bad.tolist()) == ([4, UNKNOWN_LIFE], [False, True])


def test_repayment_competes_with_default_in_a_curve():
    times, bad, _ = report(600, lambda decided: day(600))
    points = list(incidence_curve(bad, times))[:16]
    assert [p.default_rate for p in points] == pytest.approx(chance_by(np.arange(1, 17)), abs=0.006)


def test_age_alone_earns_no_auc():
    times, bad, _ = report(200, lambda decided: day(200))
    risk = chance_by(times.age)
    assert auc(bad, risk) > 0.6
    assert auc(bad, risk, age_matched_weights(bad, times.age)) == pytest.approx(0.5)
