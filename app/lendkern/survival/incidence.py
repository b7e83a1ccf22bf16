"""A book's cumulative incidence of default, by term and month of age.

Repayment competes with default: a repaid loan can no longer default, whereas a running one has
only not been seen for long enough. Aalen and Johansen's estimator allows for both.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.loan_times import LoanTimes

ENOUGH_LOANS = 100  # of an age, for its hazard to count as observed; or a quarter of the loans
RECENT_MONTHS = 12  # whose hazards are continued
# A band of terms needs so many defaults. With fewer than the second, it also takes close terms.
FEWEST_DEFAULTS, AMPLE_DEFAULTS, CLOSE_TERMS = 50, 400, 1.3
TREND_Z = 2.0  # a weaker trend in a hazard is taken for chance


class EventCounts(NamedTuple):
    """The weight of loans that enter each month open, and that default or are repaid in it."""

    at_risk: Floats
    defaults: Floats
    repayments: Floats

    @classmethod
    def of(cls, life: Ints, bad: Bools, running: Bools, weight: Floats, size: int) -> "EventCounts":
        """Count the months from 0 to `size` − 1."""
        exits, defaults, repayments = (
            np.bincount(life, weight * counted, size).astype(float)
            for counted in (True, bad, ~bad & ~running)
        )
        return cls(exits[::-1].cumsum()[::-1][:size], defaults[:size], repayments[:size])

    def hazards(self) -> Floats:
        """Return the chances of default and of repayment of an open loan, (2, months)."""
        return np.asarray([self.defaults, self.repayments] / np.maximum(self.at_risk, 1e-300))


def aalen_johansen(hazards: Floats) -> tuple[Floats, Floats]:
    """Return the chance of default in each month, and that of being open at each month's start."""
    is_open = np.append(1, (1 - hazards.sum(axis=0)).clip(0).cumprod()[:-1])
    return is_open * hazards[0], is_open


def last_observed_month(ages: Ints) -> int:
    """Find the greatest age that enough loans have reached."""
    return int(np.sort(ages)[-min(ENOUGH_LOANS, -(-len(ages) // 4))])


@dataclass(frozen=True)
class Incidence:
    """The curves of default and of repayment for some terms, each in a row."""

    terms: Ints
    cumulative: Floats  # (terms, months + 1): the chance of default by the end of each month
    repaid: Floats  # (terms, longest term): the share of the good loans that is repaid by then
    band: Ints  # for each term: terms of one band share their hazards
    observed: Ints  # for each term: the last month that is not extrapolated
    still_open: Floats  # for each term: the chance that a loan outlasts that month


def estimate_incidence(
    bad: Bools, times: LoanTimes, weight: Floats, terms: Ints, lag_months: int = 0
) -> Incidence:
    """Estimate the curve of default for each of `terms`, whether or not the book has that term.

    Before maturity, hazards go by age; from maturity on, by the months since. So a band's loans
    can be pooled, and a band of one fully observed term gets exactly Aalen and Johansen's curve.
    """
    edges, weight = term_band_edges(bad, times), weight / weight.mean()
    band_of_loan, band = (edges.searchsorted(t, "right") for t in (times.term, terms))
    overrun = max(int((times.life - times.term)[bad].max(initial=0)) + 1, lag_months)
    pooled_tail = _defaults_after_maturity(bad, times, weight, overrun)
    longest = int(terms.max())
    monthly = np.zeros((len(terms), longest + overrun))
    repaid = np.ones((len(terms), longest))
    observed, still_open = np.zeros(len(terms), np.int64), np.zeros(len(terms))
    for number in np.unique(band).tolist():
        rows = band_of_loan == number
        loans = bad[rows], times.take(rows), weight[rows]
        hazards, last_month = _hazards_before_maturity(*loans, longest + 1, lag_months)
        defaults, is_open = aalen_johansen(hazards)
        own_tail = _defaults_after_maturity(*loans, overrun)
        for row in np.flatnonzero(band == number).tolist():
            term = int(terms[row])
            # Where no loan has matured, the defaults that are under way at maturity still come.
            tail = hazards[0, term] * (np.arange(overrun) < max(lag_months, 1))
            for seen in (pooled_tail, own_tail):
                tail[: len(seen)] = seen
            monthly[row, :term] = defaults[:term]
            monthly[row, term : term + overrun] = is_open[term] * tail
            prepaid = (is_open[:term] * hazards[1, :term]).cumsum()
            repaid[row, :term] = prepaid / max(1 - monthly[row].sum(), prepaid[-1], 1e-300)
            if last_month < term - 1:
                observed[row], still_open[row] = last_month, is_open[last_month + 1]
            else:
                observed[row] = term - 1 + len(own_tail)
    return Incidence(terms, monthly.cumsum(axis=1), repaid, band, observed, still_open)


def term_band_edges(bad: Bools, times: LoanTimes) -> Floats:
    """Pool neighbouring terms until each band has enough defaults, and enough older loans."""
    terms, index = np.unique(times.term, return_inverse=True)
    is_seasoned = times.age >= np.minimum(times.term, RECENT_MONTHS)
    defaults, seasoned = np.bincount(index, bad), np.bincount(index, is_seasoned)

    def stands_alone(band: slice, needed: int) -> bool:
        return bool(defaults[band].sum() >= needed and seasoned[band].sum() >= ENOUGH_LOANS)

    edges, first = [], 0
    for following in range(1, len(terms)):
        is_close = terms[following] < CLOSE_TERMS * terms[following - 1]
        needed = AMPLE_DEFAULTS if is_close else FEWEST_DEFAULTS
        if all(
            stands_alone(slice(*ends), needed) for ends in ((first, following), (following, None))
        ):
            edges.append((terms[following - 1] + terms[following]) / 2)
            first = following
    return np.array(edges)


def _hazards_before_maturity(
    bad: Bools, times: LoanTimes, weight: Floats, size: int, lag_months: int
) -> tuple[Floats, int]:
    """Return the hazards by age, (2, size), and the last age at which they are observed.

    Later ages continue the hazards of the last twelve months. That of default goes on falling if
    it clearly fell in them, as it does where defaults come early; a rise is taken to level off.
    That of prepayment goes on rising in a straight line if it clearly rose over all ages.
    """
    last_month = min(last_observed_month(np.minimum(times.age, times.term - 1)), size - 1)
    ended = ~times.running & (times.life < times.term)
    life = np.minimum(times.life, times.term - 1)
    counts = EventCounts.of(life, bad & ended, ~ended, weight, size)
    hazards = counts.hazards()
    recent = np.arange(max(last_month - RECENT_MONTHS + 1, lag_months, 1), last_month + 1)
    at_risk, defaults, repayments = (count[recent] for count in counts)
    level = np.array([defaults.sum(), repayments.sum()]) / max(at_risk.sum(), 1e-300)
    hazards[:, last_month + 1 :] = level[:, None]
    if at_risk.any():
        ahead = np.arange(last_month + 1, size) - np.average(recent, weights=at_risk)
        fall = min(_relative_trend(recent, at_risk, defaults), 0)
        hazards[0, last_month + 1 :] *= np.exp(fall * ahead)
        ages = np.arange(1, last_month + 1)
        at_risk, repayments = counts.at_risk[ages], counts.repayments[ages]
        rise = max(_relative_trend(ages, at_risk, repayments), 0)
        hazards[1, last_month + 1 :] += rise * repayments.sum() / at_risk.sum() * ahead
    return hazards, last_month


def _relative_trend(ages: Ints, at_risk: Floats, events: Floats) -> float:
    """Estimate a hazard's change in a month as a share of its mean, shrunk by its score test."""
    centred = ages - np.average(ages, weights=at_risk)
    score = float(events @ centred)
    variance = float(events.sum() * np.average(centred**2, weights=at_risk))
    if variance < 1e-9 or score**2 <= TREND_Z**2 * variance:
        return 0.0
    return score / variance * (1 - TREND_Z**2 * variance / score**2)


def _defaults_after_maturity(bad: Bools, times: LoanTimes, weight: Floats, size: int) -> Floats:
    """For a loan that is open at maturity, give the chance of default in each observed month."""
    observed = min(last_observed_month(times.age - times.term) + 1, size)
    rows = times.life >= times.term
    if observed <= 0 or not rows.any():
        return np.empty(0)
    overrun = (times.life - times.term)[rows]
    counts = EventCounts.of(overrun, bad[rows], times.running[rows], weight[rows], observed)
    return aalen_johansen(counts.hazards())[0]
