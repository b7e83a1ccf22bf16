"""The curves of default, against an outside estimator, closed forms and known truth."""

import numpy as np
import pytest

from lendkern.data.loan_times import LoanTimes, age_in_months, month_of_life
from lendkern.survival.incidence import estimate_incidence, term_band_edges
from lendkern.survival.measures import censoring_weights
from tests import needs


def simulated(count, terms, ages, default=0.01, prepay=0.02, seed=0):
    """Loans under constant hazards, cut off at `ages`; and each one's true outcome and life."""
    rng = np.random.default_rng(seed)
    term, age = rng.choice(terms, count), rng.choice(ages, count)
    ends = rng.geometric(default + prepay, count)
    bad = (ends <= term) & (rng.random(count) < default / (default + prepay))
    life = np.minimum(ends, term)
    running = life > age
    return bad & ~running, LoanTimes.of(age, life, running, term), (bad, life)


def curves(bad, times, terms, weight=None, lag=0):
    weight = np.ones(len(bad)) if weight is None else weight
    return estimate_incidence(bad, times, weight, np.array(terms), lag)


def closed_form(months, default=0.01, prepay=0.02):
    return default / (default + prepay) * (1 - (1 - default - prepay) ** np.asarray(months))


@pytest.mark.parametrize("seed", range(3))
def test_each_terms_curve_is_scikit_survivals_cumulative_incidence(seed):
    oracle = needs.module("sksurv.nonparametric").cumulative_incidence_competing_risks
    bad, times, _ = simulated(6000, [12, 24], range(1, 50), seed=seed)
    overdue = bad & (np.random.default_rng(seed).random(len(bad)) < 0.5)  # some after maturity
    life = times.life + 3 * overdue
    running = times.running | (life > times.age)
    bad, times = bad & ~running, LoanTimes.of(times.age, life, running, times.term)
    for term, ours in zip([12, 24], curves(bad, times, [12, 24]).cumulative, strict=True):
        loans = times.term == term
        event = np.where(running, 0, np.where(bad, 1, 2))[loans]
        months, theirs = oracle(event, times.life[loans].astype(float))
        assert months.max() > term
        assert ours[months.astype(int)] == pytest.approx(theirs[1], abs=1e-12)


def test_in_a_finished_book_the_curve_is_the_share_that_has_defaulted():
    bad, times, _ = simulated(3000, [18], [40])
    (ours,) = curves(bad, times, [18]).cumulative
    assert ours == pytest.approx([(bad & (times.life <= t)).mean() for t in range(len(ours))])


def test_a_weight_of_two_is_the_loan_twice():
    bad, times, _ = simulated(3000, [18], [40, 9])
    weight = 1 + (np.arange(3000) % 3 == 0)
    twice = np.repeat(np.arange(3000), weight)
    weighted = curves(bad, times, [18], weight * 1.0).cumulative
    assert weighted == pytest.approx(curves(bad[twice], times.take(twice), [18]).cumulative)


def test_constant_hazards_are_continued_to_terms_and_ages_that_no_loan_has():
    bad, times, _ = simulated(200_000, [36], range(1, 21))
    incidence = curves(bad, times, [12, 36, 48])
    assert incidence.observed.tolist() == [11, 20, 20]
    assert incidence.cumulative[:, -1] == pytest.approx(closed_form([12, 36, 48]), rel=0.03)


def test_defaults_that_are_under_way_at_maturity_are_added_where_no_loan_has_matured():
    bad, times, _ = simulated(200_000, [36], range(1, 21))
    without, lagged = (curves(bad, times, [36], lag=lag).cumulative[0] for lag in (0, 4))
    assert lagged[-1] - lagged[35] == pytest.approx(4 * (without[-1] - without[35]), rel=0.05)


def test_many_thin_terms_are_pooled_and_each_still_gets_its_own_curve():
    terms = list(range(12, 121))
    bad, times, _ = simulated(12_000, terms, range(1, 130))
    assert 2 <= len(term_band_edges(bad, times)) <= 10
    assert curves(bad, times, terms).cumulative[:, -1] == pytest.approx(closed_form(terms), rel=0.2)


def test_a_new_term_with_only_young_loans_borrows_its_neighbours_curve():
    bad, times, _ = simulated(20_000, [36, 60], range(1, 50))
    kept = (times.term == 36) | (times.age < 6)
    assert len(term_band_edges(bad, times)) == 1
    assert len(term_band_edges(bad[kept], times.take(kept))) == 0


def test_weights_for_censoring_recover_the_default_rate_that_a_young_book_hides():
    bad, times, (will_default, life) = simulated(200_000, [36], range(0, 24))
    defaulted, truth = bad & (times.life <= 12), (will_default & (life <= 12)).mean()
    weights = censoring_weights(times, np.ones(len(bad)), 12)
    assert defaulted.mean() < 0.8 * truth
    assert np.average(defaulted, weights=weights) == pytest.approx(truth, rel=0.02)
    assert weights.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("start", "day", "month", "age"),
    [
        ("2020-01-15", "2020-02-15", 1, 1),
        ("2020-01-15", "2020-02-17", 1, 1),  # a payment after a weekend
        ("2020-01-15", "2020-02-25", 2, 1),
        ("2020-01-31", "2020-02-29", 1, 1),
        ("2020-01-02", "2020-03-31", 3, 2),
        ("2020-01-28", "2021-01-01", 12, 11),
        ("2020-01-01", "2020-03-31", 2, 2),  # a start that gives only its month
    ],
)
def test_months_are_counted_as_a_lender_counts_payments(start, day, month, age):
    start, day = np.array([start], "datetime64[D]"), np.array([day], "datetime64[D]")
    assert (month_of_life(start, day)[0], age_in_months(start, day)[0]) == (month, age)


def test_part_of_a_month_counts_only_where_loans_end_between_their_due_days():
    start, as_of = np.array(["2020-01-05"] * 3, "datetime64[D]"), np.datetime64("2020-06-30")
    on_due_days = np.array(["2020-03-05", "2020-04-06", "NaT"], "datetime64[D]")
    assert age_in_months(start, as_of, on_due_days).tolist() == [5, 5, 5]
    assert age_in_months(start, as_of, on_due_days + np.timedelta64(12, "D")).tolist() == [6, 6, 6]
