"""Default rates of a loan book by vintage: the period in which loans were granted."""

import numpy as np

from lendkern.arrays import Ints
from lendkern.data.book import Book
from lendkern.data.loan_times import Days
from lendkern.model.report import Vintage

MAX_VINTAGES = 24


def default_rates_by_vintage(book: Book) -> list[Vintage]:
    """Tabulate default rates by month, quarter or year: the finest that keeps the table short."""
    if book.dates is None or not (dated := ~np.isnat(book.dates)).any():
        return []
    period, labels = vintage_periods(book.dates[dated], MAX_VINTAGES)
    bad, weight = book.bad[dated], book.weight[dated]
    rates = np.bincount(period, weight * bad) / np.bincount(period, weight)
    return [
        Vintage(period=label, rows=count, defaults=defaults, default_rate=rate)
        for label, count, defaults, rate in zip(
            labels, np.bincount(period), np.bincount(period, bad), rates, strict=True
        )
    ]


def vintage_periods(dates: Days, most: int) -> tuple[Ints, list[str]]:
    """Group dates by month or quarter if that gives at most `most` periods, and else by year.

    Returns each date's period, and the periods' names.
    """
    months = dates.astype("datetime64[M]").astype(np.int64)
    length = next((n for n in (1, 3) if len(np.unique(months // n)) <= most), 12)
    starts, period = np.unique(months // length * length, return_inverse=True)
    return period, [_period_label(start, length) for start in starts.tolist()]


def _period_label(month: int, length: int) -> str:
    """Name the period of `length` months that starts at `month`, counted from January 1970."""
    year, within = 1970 + month // 12, month % 12
    return {1: f"{year}-{within + 1:02}", 3: f"{year}-Q{within // 3 + 1}", 12: str(year)}[length]
