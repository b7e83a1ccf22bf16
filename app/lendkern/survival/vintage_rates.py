"""Default rates of a loan book by vintage: the period in which loans were granted."""

import numpy as np

from lendkern.data.book import Book
from lendkern.model.report import Vintage

MAX_VINTAGES = 24


def default_rates_by_vintage(book: Book) -> list[Vintage]:
    """Tabulate default rates by month, quarter or year: the finest that keeps the table short."""
    if book.dates is None or not (dated := ~np.isnat(book.dates)).any():
        return []
    months = book.dates[dated].astype("datetime64[M]").astype(np.int64)
    length = next((n for n in (1, 3) if len(np.unique(months // n)) <= MAX_VINTAGES), 12)
    starts, period_index, rows = np.unique(
        months // length * length, return_inverse=True, return_counts=True
    )
    bad, weight = book.bad[dated], book.weight[dated]
    rates = np.bincount(period_index, weight * bad) / np.bincount(period_index, weight)
    return [
        Vintage(
            period=_period_label(start, length), rows=count, defaults=defaults, default_rate=rate
        )
        for start, count, defaults, rate in zip(
            starts.tolist(), rows, np.bincount(period_index, bad), rates, strict=True
        )
    ]


def _period_label(month: int, length: int) -> str:
    """Name the period of `length` months that starts at `month`, counted from January 1970."""
    year, within = 1970 + month // 12, month % 12
    return {1: f"{year}-{within + 1:02}", 3: f"{year}-Q{within // 3 + 1}", 12: str(year)}[length]
