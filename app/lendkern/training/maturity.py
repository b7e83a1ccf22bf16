"""Default rates by when loans were made, and which loans have had the time to show theirs."""

import numpy as np

from lendkern.arrays import Bools
from lendkern.data.book import Book
from lendkern.data.schema import WarningMessage
from lendkern.training.splits import MIN_MINORITY, latest, minority

DIFFERS_Z, DIFFERS_RATIO = 2.8, 0.8
STILL_RISING = 0.85  # of the earlier rate: a tenth of the book below this is not mature either
_WINDOW = (
    "The latest may not have had the time to default: set window_months to leave such loans out, "
    "or lengthen it. Or they were chosen more strictly."
)


def mature_rows(book: Book) -> tuple[Bools, list[WarningMessage]]:
    """All rows, unless the latest default markedly less; and a warning if they differ at all."""
    everything = np.ones(len(book), bool)
    if book.dates is None:
        return everything, []
    tenths = [next(iter(latest(book, len(book) * n // 10)), None) for n in range(1, 6)]
    # The latest fifth, or where only the very latest are too young, the latest tenth.
    late = next((rows for rows in tenths[1::-1] if rows is not None and _differs(book, rows)), None)
    if late is None:
        return everything, []
    new, old = _rate(book, late), _rate(book, ~late)
    found = f"Loans since {book.dates[late].min()} default at {new:.1%}, earlier ones at {old:.1%}."
    if new > old:
        advice = (
            "pd stands at the whole book's level, which may be too low today. Find out what "
            "changed, and consider training on recent loans or setting stricter cut-offs."
        )
        return everything, [WarningMessage(code="latest_rate_differs", message=f"{found} {advice}")]
    for more in tenths:
        if more is not None and (added := more & ~late).any():
            if _rate(book, added) >= STILL_RISING * _rate(book, ~more):
                break
            late = more
    if minority(book, ~late) < MIN_MINORITY:
        return everything, [
            WarningMessage(code="latest_rate_differs", message=f"{found} {_WINDOW}")
        ]
    level = f"pd is kept at the level of those before {book.dates[late].min()}."
    return ~late, [
        WarningMessage(code="latest_rate_differs", message=f"{found} {_WINDOW} Here {level}")
    ]


def _rate(book: Book, rows: Bools) -> float:
    return float(np.average(book.bad[rows], weights=book.weight[rows]))


def _differs(book: Book, late: Bools) -> bool:
    """By a fifth or more, and beyond chance for so many independent loans."""
    low, high = sorted((_rate(book, late), _rate(book, ~late)))
    sizes = [
        book.weight[rows].sum() ** 2 / np.square(book.weight[rows]).sum() for rows in (late, ~late)
    ]
    variance = book.default_rate * (1 - book.default_rate) / book.independence().mean()
    error = np.sqrt(variance * (1 / sizes[0] + 1 / sizes[1]))
    return bool(low <= DIFFERS_RATIO * high and high - low >= DIFFERS_Z * error)
