"""Made-up loan books that are cut off on a day, with what happened later beside them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

AS_OF = "2024-06-30"
TIMED_SPEC = {
    "target": "status",
    "bad": "defaulted",
    "running": "open",
    "date": "granted",
    "end": "ended",
    "as_of": AS_OF,
    "loan": {"term": "term"},
}


@dataclass(frozen=True)
class Shape:
    """How a book grows, and how its loans end. Hazards are proportional, and odds are not."""

    terms: tuple = (24, 48)
    history: int = 54  # months of lending
    growth: float = 1.0  # of the monthly volume, in a year
    peak: float = 10  # the month in which defaults are likeliest
    hazard: float = 0.008  # of default, in that month
    prepayment: float = 0.01  # a month
    spread: float = 0.8  # of the log hazard between borrowers
    peak_follows_term: bool = False  # then `peak` is for a term of 36


SHAPES = {
    "ordinary": Shape(),
    "early defaults": Shape(terms=(36, 60), history=42, peak=3, hazard=0.015),
    "short terms": Shape(terms=(3, 6, 12), history=18, peak=2, hazard=0.02),
    "fast growth": Shape(terms=(24, 36), history=42, growth=3),
    "much prepayment": Shape(terms=(36, 60), history=48, prepayment=0.05, hazard=0.012),
    "many terms": Shape(terms=tuple(range(12, 61)), history=60, peak_follows_term=True),
    "strong columns": Shape(history=36, spread=1.6, hazard=0.004),
}


def timed_book(count=1500, shape=SHAPES["ordinary"], seed=0):
    """Return the export, and for each of its rows the truth: `bad`, and `life` in months."""
    rng = np.random.default_rng(seed)
    volume = shape.growth ** (-np.arange(shape.history) / 12)
    age = rng.choice(shape.history, count, p=volume / volume.sum())
    term, bureau, debt = rng.choice(shape.terms, count), rng.normal(size=count), rng.random(count)
    housing = rng.choice(["own", "rent"], count)
    risk = shape.spread * (-0.8 * bureau + 1.6 * (debt - 0.5) + 0.7 * (housing == "rent") - 0.35)
    peak = shape.peak * (term / 36 if shape.peak_follows_term else 1)
    life, bad, is_open = term.copy(), np.zeros(count, bool), np.ones(count, bool)
    for month in range(1, max(shape.terms) + 1):
        is_open &= month <= term
        seasoning = 0.15 + 0.85 * month / peak * np.exp(1 - month / peak)
        defaults = is_open & (rng.exponential(size=count) < shape.hazard * seasoning * np.exp(risk))
        ends = defaults | (is_open & (rng.random(count) < shape.prepayment))
        life[ends], bad, is_open = month, bad | defaults, is_open & ~ends
    start, day = np.datetime64(AS_OF, "M") - age.astype("m8[M]"), rng.integers(0, 28, count)
    running = life > age

    def dates(months):
        return (months.astype("datetime64[D]") + day.astype("m8[D]")).astype(str)

    export = pd.DataFrame(
        {
            "bureau": (650 + 50 * bureau).round(),
            "debt": debt.round(3),
            "housing": housing,
            "term": term,
            "granted": dates(start),
            "status": np.where(running, "open", np.where(bad, "defaulted", "repaid")),
            "ended": np.where(running, None, dates(start + life.astype("m8[M]"))),
        }
    )
    return export, pd.DataFrame({"bad": bad, "life": life})


def timed_rows(count=1500, shape=SHAPES["ordinary"], seed=0):
    """The export as JSON rows."""
    export = timed_book(count, shape, seed)[0]
    return export.astype(object).where(export.notna(), None).to_dict("records")
