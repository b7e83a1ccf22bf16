"""The model against a `benchmark` column: the score or grade that the lender uses today."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc, xlogy

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.book import Book
from lendkern.data.schema import Feature, WarningMessage
from lendkern.metrics.curves import ScoredLoans
from lendkern.metrics.discrimination import auc, auc_gain
from lendkern.metrics.groups import parse_number_or_nan
from lendkern.model.report import IncumbentComparison, SwapSet
from lendkern.values import category_key, number_text, value_text

CONTRADICTED = 0.001  # the chance below which the default rates refute the grades' natural order
MAX_GRADES = 200
FEW_VALUES, FAR, COMMON = 4, 0.5, 0.005  # the gap as a share of the range; a share of the loans
_RATING = re.compile(r"(([a-z])\2*)([+-]?)")
_LETTERED = re.compile(r"([a-z])\1*[+-]?|[a-z]\d+|\d+[a-z]?")


def against_incumbent(
    book: Book, feature: Feature, rows: Ints, held_out: ScoredLoans, approve_below: float
) -> tuple[IncumbentComparison | None, list[WarningMessage]]:
    """`held_out` are the book's `rows`. Its order and direction are found on the whole book."""
    values, order, warnings = _ranks(book, feature)
    known = ~np.isnan(values)
    kept = known[rows]
    bad, pd, weight = held_out.bad[kept], held_out.pd[kept], held_out.weight[kept]
    if len(order) > MAX_GRADES or (ours := auc(bad, pd, weight)) is None:
        why = "Too few held-out loans have a value in it."
        if len(order) > MAX_GRADES:
            why = f"It is no number, and has over {MAX_GRADES} grades."
        message = f"The model cannot be compared with {feature.name}. {why}"
        return None, [
            WarningMessage(code="benchmark_not_compared", feature=feature.name, message=message)
        ]
    rises = (auc(book.bad[known], values[known], book.weight[known]) or 0) >= 0.5
    direction = feature.monotonic or ("increasing" if rises else "decreasing")
    risk = values[rows][kept] * (1 if direction == "increasing" else -1)
    gain, interval = auc_gain(bad, pd, risk, weight, held_out.independence)
    approved = pd < approve_below
    theirs = _approvals(risk, weight, weight @ approved)
    if interval[1] < 0:
        message = (
            f"{feature.name} ranks the held-out loans better: AUC {ours - gain:.3f} against "
            f"{ours:.3f}. It may rest on more than this book holds. Keep it, or add columns."
        )
        warnings.append(
            WarningMessage(code="benchmark_is_better", feature=feature.name, message=message)
        )
    figures = IncumbentComparison(
        rows=kept.sum(),
        without_value=(~kept).sum(),
        direction=direction,
        direction_inferred=feature.monotonic is None,
        order=order,
        auc=ours - gain,
        model_auc=ours,
        gain=gain,
        gain_interval=interval,
        approval_rate=np.average(approved, weights=weight),
        swap_in=_swap_set(approved * (1 - theirs), bad, weight),
        swap_out=_swap_set(~approved * theirs, bad, weight),
    )
    return figures, warnings


def _ranks(book: Book, feature: Feature) -> tuple[Floats, list[str], list[WarningMessage]]:
    """Each row's number, or the place of its grade; NaN for none. With the grades, in order."""
    texts = book.audit[feature.name].tolist()
    order, warnings = [*map(value_text, feature.order)], []

    def read(ranks: dict[str, float]) -> Floats:
        return np.array([ranks.get(text, np.nan) for text in texts])

    def places() -> Floats:
        place = {category_key(grade): n for n, grade in enumerate(order)}
        return read({text: place.get(category_key(text), np.nan) for text in distinct})

    distinct = set(texts) - {None}
    if order:
        return places(), order, []
    numbers = read({text: parse_number_or_nan(text, book.reading.decimal) for text in distinct})
    if 2 * np.isfinite(numbers).sum() >= len(texts) - texts.count(None):
        numbers[np.isin(numbers, feature.special)] = np.nan
        return numbers, [], list(_codes(feature.name, numbers))
    order = sorted(distinct, key=_natural)
    if not 2 < len(order) <= MAX_GRADES:
        return places(), order, []
    if (better := _by_default_rate(places(), book, _are_a_scale(order))) is not None:
        order = [order[place] for place in better]
        message = (
            f"The names in {feature.name} give no order that its default rates follow, so its "
            "grades were ordered by those rates, which flatters it a little. Declare its order."
        )
        warnings.append(
            WarningMessage(code="benchmark_order", feature=feature.name, message=message)
        )
    return places(), order, warnings


def _codes(name: str, numbers: Floats) -> Iterator[WarningMessage]:
    """A common value far beyond all others, which would rank as the very best or worst."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= FEW_VALUES:
        return
    for end, next_to_it in ((0, 1), (-1, -2)):
        is_far = abs(values[end] - values[next_to_it]) > FAR * (values[-2] - values[1])
        if is_far and counts[end] >= max(COMMON * counts.sum(), 3):
            message = (
                f"{counts[end]:,} loans have {number_text(values[end])} in {name}, far from its "
                "other values. If that means “no score”, declare it as special: ranked as a "
                "number, it makes the incumbent look worse than it is."
            )
            yield WarningMessage(code="looks_like_code", feature=name, message=message)


def _natural(grade: str) -> list[tuple[str, int, int]]:
    """A2 before A10; and as agencies rate, AAA, AA+, AA, AA-, A."""
    key = category_key(grade)
    if rating := _RATING.fullmatch(key):
        return [(rating[2], -len(rating[1]), {"+": -1, "": 0, "-": 1}[rating[3]])]
    return [(word, int(digits or 0), 0) for word, digits in re.findall(r"(\D*)(\d{0,18})", key)]


def _are_a_scale(grades: list[str]) -> bool:
    """Letters such as B2 or AA+, or one wording around a number; not "high", "low", nor H, L, M."""
    keys = list(map(category_key, grades))
    wordings = {re.sub(r"\d+", "0", key) for key in keys}
    letters = sorted({ord(key[0]) for key in keys if key[:1].isalpha()})
    are_a_run = bool((np.diff(letters) <= 2).all())
    return len(wordings) == 1 or (are_a_run and all(_LETTERED.fullmatch(key) for key in keys))


def _by_default_rate(places: Floats, book: Book, are_a_scale: bool) -> list[int] | None:
    """The grades' places in that order, unless they are a scale that the rates do not refute."""
    known = ~np.isnan(places)
    rows, defaults = (np.bincount(places[known].astype(int), w) for w in (None, book.bad[known]))

    def fit(rates: Floats) -> float:
        rates = rates.clip(0, 1)
        return float(2 * (xlogy(defaults, rates) + xlogy(rows - defaults, 1 - rates)).sum())

    rates = defaults / rows
    steady = (isotonic_regression(rates, weights=rows, increasing=up).x for up in (True, False))
    misfit = max(fit(rates) - max(map(fit, steady)), 0)
    if are_a_scale and chdtrc(len(rows) - 2, misfit) >= CONTRADICTED:
        return None
    return list(np.argsort(rates, kind="stable").tolist())


def _approvals(risk: Floats, weight: Floats, wanted: float) -> Floats:
    """(n,): how much of each loan is approved, the safest first, up to a weight of `wanted`."""
    _, place = np.unique(risk, return_inverse=True)
    tied = np.bincount(place, weight)
    return np.asarray(((wanted - (tied.cumsum() - tied)) / tied).round(9).clip(0, 1)[place])


def _swap_set(share: Floats, bad: Bools, weight: Floats) -> SwapSet:
    rate = np.average(bad, weights=share * weight) if share.any() else None
    return SwapSet(rows=share.sum(), default_rate=rate)
