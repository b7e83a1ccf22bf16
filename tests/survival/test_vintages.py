from datetime import date

import numpy as np
import pytest
from scipy.stats import CensoredData, binomtest, ecdf

from lendkern.metrics.stability import drift_onset
from lendkern.model.report import PsiResult
from lendkern.survival.vintage_curves import kaplan_meier, vintage_curve, vintage_warnings

START = np.datetime64("2022-01-01")
DAYS = np.cumsum([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])  # to each month's end


def after(days):
    return START + np.asarray(days, "timedelta64[D]")


def test_the_curve_is_scipys_kaplan_meier_estimate():
    rng = np.random.default_rng(0)
    decided, lasts, seen = (
        rng.integers(0, 31, 900),
        rng.geometric(1e-3, 900),
        rng.integers(0, 380, 900),
    )
    ages, bad = np.minimum(lasts, seen), lasts <= seen
    points = list(kaplan_meier(after(decided), after(decided + ages), bad))
    theirs = ecdf(CensoredData.right_censored(ages, ~bad)).cdf.evaluate(DAYS)
    assert [point.default_rate for point in points] == pytest.approx(theirs)
    assert [point.defaults for point in points] == [(bad & (ages <= end)).sum() for end in DAYS]
    still = [((ages > end) | (~bad & (ages == end))).sum() for end in DAYS]
    assert [point.observed for point in points] == still


def test_without_censoring_it_is_the_plain_share_with_wilsons_interval():
    ages = np.array([40] * 3 + [70] * 9 + [90] * 88)
    points = list(kaplan_meier(after([0] * 100), after(ages), ages < 90))
    for point, defaults in zip(points, (0, 3, 12), strict=True):
        assert point.default_rate == pytest.approx(defaults / 100)
        theirs = binomtest(defaults, 100).proportion_ci(method="wilson")
        assert point.interval == pytest.approx(tuple(theirs), abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("censoring", ["none", "on one day", "evenly", "nearly all early"])
def test_intervals_cover_about_95_in_100(censoring):
    rng, count, hazard, hits = np.random.default_rng(1), 1000, 3e-4, []
    for _ in range(800):
        decided, lasts = rng.integers(0, 31, count), rng.geometric(hazard, count)
        seen = {
            "none": 400,
            "on one day": 380 - decided,
            "evenly": rng.integers(0, 500, count),
            "nearly all early": np.where(rng.random(count) < 0.95, 90, 400),
        }[censoring]
        points = list(
            kaplan_meier(after(decided), after(decided + np.minimum(lasts, seen)), lasts <= seen)
        )
        for month in (2, 11):
            low, high = points[month].interval
            hits.append(low <= 1 - (1 - hazard) ** DAYS[month] <= high)
    assert 0.935 <= np.mean(hits) <= 0.975


def test_defaults_that_are_reported_ahead_of_good_loans_do_not_bend_the_curve():
    rng = np.random.default_rng(2)
    decided = rng.integers(0, 31, 5000)
    ends = decided + rng.geometric(1e-3, 5000)

    def reported(defaults_through):
        bad = ends <= defaults_through
        return list(kaplan_meier(after(decided), after(np.where(bad, ends, 185)), bad))

    assert len(reported(185)) == 6
    assert reported(400) == reported(185)
    assert list(kaplan_meier(after([0, 0]), after([50, 90]), np.array([True, True]))) == []


def test_outcomes_without_a_usable_date_are_counted_apart_and_warned_of():
    dated = after([-1, 59, 59, 20, -2, "NaT", "NaT"])
    bad, pd = np.array([0, 0, 0, 1, 1, 1, 0], bool), np.array([0.1, 0.2, 0.3, 0.4, 1, 1, 1])
    found = vintage_curve(after([0] * 7), dated, bad, pd, 5, 2)
    assert (found.loans, found.defaults, found.misdated) == (4, 1, 1)
    assert (found.undated, found.undated_defaults) == (2, 1)
    assert (found.expected, found.at_window.default_rate) == pytest.approx((0.25, 1 / 3))
    assert [w.code for w in vintage_warnings([found])] == ["undated_outcomes", "unreported_loans"]
    young = vintage_curve(after([0] * 4), dated[:4], bad[:4], pd[:4], 0, 3)
    assert (young.at_window, list(vintage_warnings([young]))) == (None, [])


@pytest.mark.parametrize(
    ("statuses", "day"),
    [
        ("ok warn ok warn not_enough_data alert", 4),
        ("alert alert ok", None),
        ("not_enough_data", None),
        ("not_enough_data alert not_enough_data", 2),
    ],
)
def test_drift_began_after_the_last_stable_period(statuses, day):
    periods = [
        (date(2022, 1, n), PsiResult(psi=0, status=own))
        for n, own in enumerate(statuses.split(), 1)
    ]
    assert drift_onset(periods) == (day and date(2022, 1, day))
