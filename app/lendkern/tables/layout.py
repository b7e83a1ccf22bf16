"""Finding the table in a sheet of cells: under its titles, and above its totals."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from lendkern.errors import InvalidInput
from lendkern.model.schema import Reading
from lendkern.model.values import EMPTY_NUMBER_WORDS, category_key, name_key, parse_number
from lendkern.settings import Limits
from lendkern.tables.table import Table, build_table, check_size, column_of

Line = tuple[int, Sequence[Any]]  # its number and its cells; a blank cell is ""

HEAD_ROWS = 100
FOOT_ROWS = 20
CHUNK_ROWS = 20_000

_SUBTOTAL = re.compile(r"\s*(grand total|sub-?total|zwischensumme)\b", re.IGNORECASE)
_TOTAL = re.compile(
    r"\s*(totals?|totale|totaal|sum|summe|gesamt|gesamtsumme|insgesamt|somme|average|mean|count)\b",
    re.IGNORECASE,
)


def matches(entries: Sequence[Any], expect: Collection[str]) -> int:
    return len({name_key(str(entry)[:1000]) for entry in entries} & set(map(name_key, expect)))


def find_header(head: Sequence[Line], expect: Collection[str]) -> int:
    """The row that names most of the expected columns; else the first full row of words."""
    filled = [_filled(entries) for _, entries in head]
    scores = [(matches(entries, expect), len(entries)) for entries in filled]
    if max(scores)[0]:
        return scores.index(max(scores))
    widest = max(map(len, filled))
    needed = widest - 1 if widest > 3 else widest  # an index column has no name
    full = [row for row, entries in enumerate(filled) if len(entries) >= needed]
    return next((row for row in full[:2] if not any(map(_is_number, filled[row]))), full[0])


def table_from_lines(
    lines: Iterator[Line], expect: Collection[str], limits: Limits, reading: Reading
) -> Table:
    head = list(islice(lines, HEAD_ROWS))
    if not any(_filled(entries) for _, entries in head):
        raise InvalidInput("no_rows", "The file has no rows.")
    place = find_header(head, expect)
    header_line, header = head[place]
    check_size(0, len(_filled(header)), limits)
    body = _Body(header, limits)
    body.skipped["title"] = sum(bool(_filled(entries)) for _, entries in head[:place])
    columns = body.read(chain(head[place + 1 :], lines))
    found = {"header_row": header_line, "skipped": dict(+body.skipped)}
    names = [category_key(entry) if isinstance(entry, float) else str(entry) for entry in header]
    numbers = np.array(body.numbers, np.int64)
    return build_table(
        names, columns, limits, numbers, reading.model_copy(update=found), body.broken
    )


class _Body:
    def __init__(self, header: Sequence[Any], limits: Limits) -> None:
        self._header, self._limits = list(header), limits
        self._named = max(place for place, entry in enumerate(header, 1) if str(entry).strip())
        self._parts: list[list[pl.Series]] = [[] for _ in header]
        self.numbers = array("q")  # a list would slow every pass of the garbage collector
        self.broken: dict[int, str] = {}
        self.skipped: Counter[str] = Counter()

    def read(self, lines: Iterable[Line]) -> list[pl.Series]:
        held: list[Line] = []
        for line in lines:
            if cause := self._reason_to_skip(line[1]):
                self.skipped[cause] += 1
                continue
            held.append(line)
            self._limits.check_rows(len(self.numbers) + len(held) - FOOT_ROWS)
            if len(held) == CHUNK_ROWS + FOOT_ROWS:
                self._keep(held[:CHUNK_ROWS])
                del held[:CHUNK_ROWS]
        for _ in range(FOOT_ROWS):
            if len(held) < 2 or not self._is_footer(held):
                break
            held.pop()
            self.skipped["footer"] += 1
        self._keep(held)
        return [self._joined(parts) for parts in self._parts]

    def _reason_to_skip(self, entries: Sequence[Any]) -> str | None:
        first = next((entry for entry in entries if str(entry).strip().strip("-")), None)
        if first is None:  # or a rule of dashes
            return "empty"
        if entries[0] == self._header[0] and list(entries) == self._header:
            return "repeated_header"
        if isinstance(first, str) and _SUBTOTAL.match(first) and self._only_sums_follow(entries):
            return "subtotal"
        return None

    def _only_sums_follow(self, entries: Sequence[Any]) -> bool:
        """A customer may work for "Total", but then the rest of the row is filled in."""
        filled = _filled(entries)
        return len(filled) < self._named and all(map(_is_number, filled[1:]))

    def _is_footer(self, held: list[Line]) -> bool:
        (before, _), (number, entries) = held[-2:]
        first, *rest = _filled(entries)
        if isinstance(first, str) and not _is_number(first):
            if any(first in earlier for _, earlier in held[:-1]):
                return False  # "Average" may be a category
            if _TOTAL.match(first):
                return self._only_sums_follow(entries) or self._adds_up(held)
            apart = number > before + 1 or len(entries) < self._named or " " in first.strip()
            is_note = not rest and self._named > 2 - (len(entries) == 1) and entries[0] == first
            return is_note and apart and category_key(first) not in EMPTY_NUMBER_WORDS
        return self._adds_up(held)

    def _adds_up(self, held: list[Line]) -> bool:
        """Whether the last row has only numbers, of which most are sums of the rows above."""
        *above, (_, last) = held
        figures = [(n, entry) for n, entry in enumerate(last) if _is_number(entry)]
        if self.numbers or len(above) < 5 or len(figures) < len(_filled(last)) - 1:
            return False
        sums = 0
        for n, entry in figures:
            column = np.array(
                [_parsed(entries[n]) for _, entries in above if n < len(entries)] or [(0, 0)]
            )
            agrees = np.isclose(np.nansum(column, axis=0), _parsed(entry), rtol=1e-6)
            sums += bool((agrees & ((np.nan_to_num(column) != 0).sum(axis=0) > 2)).any())
        return 2 * sums > len(figures)

    def _keep(self, lines: list[Line]) -> None:
        width = len(self._header)
        rows = []
        for number, entries in lines:
            if len(entries) != width:
                if len(entries) < self._named or _filled(entries[width:]):
                    self.broken[number] = f"has {len(entries)} cells, and the header {self._named}"
                entries = [*entries[:width], *[""] * (width - len(entries))]
            rows.append(entries)
            self.numbers.append(number)
        check_size(len(self.numbers), self._named, self._limits)
        columns = zip(*rows, strict=True) if rows else [()] * width
        for name, parts, column in zip(self._header, self._parts, columns, strict=True):
            parts.append(column_of(str(name), column))

    def _joined(self, parts: list[pl.Series]) -> pl.Series:
        if len({part.dtype for part in parts}) == 1:
            return pl.concat(parts)
        return column_of("", [entry for part in parts for entry in part])


def _filled(entries: Sequence[Any]) -> list[Any]:
    return [entry for entry in entries if str(entry).strip()]


def _parsed(entry: Any) -> tuple[float, float]:
    return (entry, entry) if type(entry) in (int, float) else parse_number(str(entry))


def _is_number(entry: Any) -> bool:
    return not all(map(math.isnan, _parsed(entry)))
