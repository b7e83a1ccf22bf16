"""Parsing of dates in their usual spellings. The time of day is dropped."""

import re
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lendkern.arrays import Bools
from lendkern.readers.columns import EncodedColumn
from lendkern.readers.table import Table
from lendkern.values import EMPTY_NUMBER_WORDS

_ZONE = r"Z|UTC|[+-]\d\d(:?\d\d){0,2}|[A-Z]{2,5}"
_TIME = rf"(?i)(T|,? +|:)\d{{1,2}}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?({_ZONE})?$"
_NUMERIC = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)", re.ASCII)
_MONTH_ONLY = re.compile(r"[A-Za-z]+[-/., ]*\d{2,4}|\d+[-/. ]\d+|\d{6}")
_FORMATS = ("%Y %m %d", "%Y %m", "%m %Y", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %Y", "%b %y")
_EXCEL_EPOCH = date(1899, 12, 30)


def read_dates(table: Table, name: str, order: str | None) -> NDArray[np.datetime64]:
    """Parse a column of dates. Without an `order`, infer whether the day or month comes first."""
    days = _distinct_days(table.columns[name])
    empty = np.array([text.casefold() in EMPTY_NUMBER_WORDS for text in days.texts])[days.codes]
    parsed = {
        candidate: np.array([_parse(text, candidate) for text in days.texts], "datetime64[D]")[
            days.codes
        ]
        for candidate in ([order] if order else ["dmy", "mdy"])
    }
    failures = {candidate: np.isnat(dates) & ~empty for candidate, dates in parsed.items()}
    best = min(parsed, key=lambda candidate: failures[candidate].sum())
    table.refuse("invalid_date", name, failures[best], "{} is not a date like the others")
    if not any(failed.any() for failed in failures.values()) and order is None:
        message = (
            "{} may have the day or the month first, and no other date tells which. "
            'Set the option read.date_order (--date-order) to "dmy" or "mdy"'
        )
        differs = (parsed["dmy"] != parsed["mdy"]) & ~empty
        table.refuse("ambiguous_date", name, differs & (differs.cumsum() == 1), message)
    return parsed[best]


def settled_order(entries: pl.Series) -> str | None:
    """Return "dmy" or "mdy" if a column's own dates tell whether the day comes first."""
    texts = [text for text in _distinct_days(entries).texts if _NUMERIC.fullmatch(text)]
    dmy, mdy = (sum(_parse(text, order) is not None for text in texts) for order in ("dmy", "mdy"))
    return None if dmy == mdy else "dmy" if dmy > mdy else "mdy"


def lacks_day(entries: pl.Series) -> Bools:
    """Mark the dates that give only a month, such as Dec-2011 or 201112."""
    days = _distinct_days(entries)
    return np.array([bool(_MONTH_ONLY.fullmatch(text)) for text in days.texts])[days.codes]


def looks_like_dates(entries: pl.Series) -> bool:
    """Tell whether a text column holds dates. Plain numbers such as 2024 do not count."""
    if entries.dtype != pl.String:
        return False
    sample = _distinct_days(entries.drop_nulls().head(200)).texts
    texts = [text for text in sample if text.casefold() not in EMPTY_NUMBER_WORDS]
    return bool(texts) and all(
        not re.fullmatch(r"[\d ,']*[.,]?\d*", text) and (_parse(text, "dmy") or _parse(text, "mdy"))
        for text in texts
    )


def _distinct_days(entries: pl.Series) -> EncodedColumn:
    return EncodedColumn.of(
        entries.str.replace(_TIME, "") if entries.dtype == pl.String else entries
    )


def _parse(text: str, order: str) -> date | None:
    if match := _NUMERIC.fullmatch(text):
        first, _, second, year = match.groups()
        day, month = (first, second) if order == "dmy" else (second, first)
        return _parse_pattern(f"{day} {month} {year}", "%d %m %Y" if len(year) == 4 else "%d %m %y")
    if re.fullmatch(r"[1-7]\d{4}(\.\d+)?", text, re.ASCII):
        return _EXCEL_EPOCH + timedelta(days=int(float(text)))
    if text.isdecimal():
        return _parse_pattern(text, {4: "%Y", 6: "%Y%m", 8: "%Y%m%d"}.get(len(text), "never"))
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)
    words = re.sub(r"([A-Za-z]{3})[A-Za-z]*", r" \1 ", words)  # "September" and "Sept" alike
    words = " ".join(re.split(r"[-/., ]+", words)).strip()
    return next(filter(None, (_parse_pattern(words, pattern) for pattern in _FORMATS)), None)


def _parse_pattern(text: str, pattern: str) -> date | None:
    try:
        return datetime.strptime(text, pattern).replace(tzinfo=UTC).date()
    except ValueError:
        return None
