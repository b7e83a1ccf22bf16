"""A table as read: named columns of text or of numbers, with no meaning given to them yet."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from lendkern.errors import Fault, InvalidInput, TooLarge, excerpt
from lendkern.model.arrays import Bools, Ints
from lendkern.model.schema import Reading
from lendkern.model.values import name_key, tidy, value_text
from lendkern.settings import Limits


@dataclass(frozen=True)
class Table:
    columns: dict[str, pl.Series]  # String, Float64 or Int64; null where a cell is blank
    lines: Ints  # each row's line in its file, or its place in a list, from 1
    reading: Reading = field(default_factory=Reading)
    broken: dict[int, str] = field(default_factory=dict)  # by line: why a row cannot be trusted

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column's name."""
        return next((own for own in self.columns if name_key(own) == name_key(name)), None)

    def require(self, name: str, role: str, code: str = "unknown_column") -> str:
        if (own := self.find(name)) is not None:
            return own
        known = excerpt(", ".join(excerpt(column, 40) for column in self.columns), 600)
        message = f"no column is named {excerpt(name)!r}; the columns are {known}"
        raise InvalidInput.of(code, [Fault(role, message)])

    def only(self, kept: Bools) -> "Table":
        if kept.all():
            return self
        columns = {name: entries.filter(pl.Series(kept)) for name, entries in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[kept])

    def faults(self, column: str, rows: Bools, message: str) -> list[Fault]:
        """The first faults among `rows`. In the message, {} stands for the cell."""
        found = np.flatnonzero(rows)[:50].tolist()
        entries = (repr(excerpt(self.columns[column][row], 40)) for row in found)
        return [
            Fault(column, message.replace("{}", entry), int(self.lines[row]))
            for row, entry in zip(found, entries, strict=True)
        ]

    def refuse(self, code: str, column: str, rows: Bools, message: str) -> None:
        if rows.any():
            raise InvalidInput.of(code, self.faults(column, rows, message))

    def require_whole(self) -> None:
        if self.broken:
            faults = [Fault(None, why, line) for line, why in sorted(self.broken.items())]
            raise InvalidInput.of("broken_rows", faults)


def build_table(
    names: Sequence[str],
    columns: Iterable[pl.Series],
    limits: Limits,
    lines: Ints | None = None,
    reading: Reading | None = None,
    broken: dict[int, str] | None = None,
) -> Table:
    """Name the columns, drop those with neither name nor content, and apply the limits."""
    check_size(0, len(names), limits)
    named: dict[str, pl.Series] = {}
    keys: set[str] = set()
    for place, (given, entries) in enumerate(zip(names, columns, strict=True), 1):
        check_size(len(entries), len(names), limits)
        name, entries = tidy(given), _uniform(given, entries)
        if name or entries.null_count() < len(entries):
            name = name or f"column {place}"
            if len(name) > limits.max_value_length or name_key(name) in keys:
                why = "names two columns" if name_key(name) in keys else "is too long for a name"
                raise InvalidInput.of("invalid_header", [Fault(excerpt(name), why)])
            keys.add(name_key(name))
            named[name] = entries
    if lines is None:
        lines = np.arange(1, max(map(len, named.values()), default=0) + 1)
    broken, longest = dict(broken or {}), limits.max_value_length
    for name, entries in named.items():
        if entries.dtype == pl.String:
            why = f"{name} is longer than {longest:,} characters (LENDKERN_MAX_VALUE_LENGTH)"
            too_long = (entries.str.len_chars() > longest).arg_true().to_numpy()
            broken |= dict.fromkeys(lines[too_long].tolist(), why)
    return Table(named, lines, reading or Reading(), broken)


def check_size(rows: int, columns: int, limits: Limits) -> None:
    """A cell counts as eight bytes."""
    limits.check_rows(rows)
    if columns > limits.max_columns:
        detail = f"The table has over {limits.max_columns:,} columns (LENDKERN_MAX_COLUMNS)."
        raise TooLarge("too_many_columns", detail)
    limits.check_unpacked(8 * rows * columns)


def table_from_rows(
    rows: Collection[Mapping[str, Any]],
    limits: Limits,
    lines: Ints | None = None,
    reading: Reading | None = None,
) -> Table:
    """A name that a row leaves out is an empty cell."""
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        spellings.setdefault(name_key(name), []).append(name)
    check_size(len(rows), len(spellings), limits)

    def entries(names: list[str]) -> pl.Series:
        if len(names) == 1:
            return column_of(names[0], [row.get(names[0]) for row in rows])
        found = [[row[name] for name in names if name in row] or [None] for row in rows]
        if any(len(values) > 1 for values in found):
            raise InvalidInput.of("invalid_header", [Fault(excerpt(names[0]), "names two columns")])
        return column_of(names[0], [values[0] for values in found])

    first_spellings = [names[0] for names in spellings.values()]
    return build_table(first_spellings, map(entries, spellings.values()), limits, lines, reading)


def column_of(name: str, entries: Sequence[Any]) -> pl.Series:
    """Python values as one column: numbers if all are, and otherwise text."""
    kinds = set(map(type, entries)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(entries, dtype=pl.String)
    if str in kinds:  # a blank cell does not make numbers text
        entries = [None if isinstance(entry, str) and not entry else entry for entry in entries]
        kinds = set(map(type, entries)) - {type(None)}
    if kinds <= {int, float} and all(c is None or not abs(c) > 2**53 for c in entries):
        return pl.Series(entries, dtype=pl.Float64, strict=False)
    return pl.Series(
        [_text(name, row, entry) for row, entry in enumerate(entries, 1)], dtype=pl.String
    )


def _text(name: str, row: int, entry: Any) -> str | None:
    if entry is None or isinstance(entry, str):
        return entry
    if isinstance(entry, bool | np.bool_):
        return value_text(bool(entry))
    if isinstance(entry, Integral):
        return str(entry)
    if isinstance(entry, Real | Decimal):
        text = value_text(float(entry))
        # A fourth decimal keeps a true 1.234 from being taken for a thousand and more.
        return (
            f"{text}0" if text[-4:-3] == "." and math.isfinite(entry) and "e" not in text else text
        )
    if isinstance(entry, list | dict | tuple | set):
        raise InvalidInput.of("invalid_cell", [Fault(excerpt(name), "must be a single value", row)])
    return entry.isoformat() if isinstance(entry, date) else str(entry)


def require_single_values(name: str, kind: pl.DataType) -> None:
    if kind.is_nested() or kind in (pl.Object, pl.Binary):
        raise InvalidInput.of("invalid_cell", [Fault(excerpt(name), f"cannot be read: {kind}")])


def _uniform(name: str, entries: pl.Series) -> pl.Series:
    kind = entries.dtype
    require_single_values(name, kind)
    if kind == pl.Float32:  # 0.1 stays 0.1
        entries = entries.cast(pl.String).cast(pl.Float64)
    if kind.is_float() or kind.is_decimal():
        return entries.cast(pl.Float64).fill_nan(None)
    if kind.is_integer() and kind not in (pl.UInt64, pl.Int128):
        return entries.cast(pl.Int64)
    if kind == pl.Duration:
        return entries.dt.total_days()
    return entries.cast(pl.String).str.strip_chars().replace("", None)
