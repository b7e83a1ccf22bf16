"""Whole columns of cells as numbers or categories, by the rules of model/values.py."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lendkern import values
from lendkern.arrays import Bools, Floats, Ints, Texts
from lendkern.errors import InvalidInputError
from lendkern.readers.table import Table


@dataclass(frozen=True)
class Distinct:
    """A column as its distinct texts, so that each is interpreted once."""

    texts: list[str]  # "" is a blank cell
    place: Ints

    @classmethod
    def of(cls, entries: pl.Series) -> "Distinct":
        found = entries.unique().drop_nulls().sort()
        if entries.dtype == pl.String:
            coded = entries.cast(pl.Enum(found)).to_physical()
        else:
            coded = found.search_sorted(entries)
        place = coded.fill_null(0).to_numpy().astype(np.int64) + 1
        if entries.has_nulls():
            place *= entries.is_not_null().to_numpy()
        return cls(["", *map(values.value_text, found.to_list())], place)

    def map(self, meaning: Callable[[str], object]) -> Texts:
        return np.array(list(map(meaning, self.texts)), object)[self.place]

    def ids(self) -> Texts:
        return self.map(lambda text: values.customer_key(text) or None)

    def flags(self) -> tuple[Floats, Bools]:
        """0, 1 or NaN, and which cells are neither a flag nor empty."""
        keys = [values.category_key(text) for text in self.texts]
        flags = np.array([values.FLAG_WORDS.get(key, np.nan) for key in keys])
        empty = np.array([key in values.EMPTY_NUMBER_WORDS for key in keys])
        return flags[self.place], (np.isnan(flags) & ~empty)[self.place]

    def categories(self, empty: Collection[str]) -> tuple[Floats, tuple[str, ...]]:
        """Each row's level, and the levels in order, each in its commonest spelling."""
        keys = [values.category_key(text) for text in self.texts]
        counts = np.bincount(self.place, minlength=len(keys))
        spelling = {keys[n]: self.texts[n] for n in np.argsort(counts, kind="stable").tolist()}
        order = sorted(key for key in spelling if key not in empty)
        level = {key: float(number) for number, key in enumerate(order)}
        codes = np.array([level.get(key, np.nan) for key in keys])
        return codes[self.place], tuple(spelling[key] for key in order)


@dataclass(frozen=True)
class ParsedNumbers:
    """A column's values with a decimal point and with a decimal comma; NaN where there is none."""

    point: Floats
    comma: Floats
    empty: Bools

    @classmethod
    def of(cls, entries: pl.Series) -> "ParsedNumbers":
        if entries.dtype == pl.Int64:
            plain = np.concatenate([[], *(part.to_numpy() for part in entries.get_chunks())])
            return cls(plain, plain, np.isnan(plain))
        plain = entries.cast(pl.Float64, strict=False).to_numpy()
        empty = entries.is_null().to_numpy().copy()
        point = np.where(np.isfinite(plain), plain, np.nan)
        if entries.dtype != pl.String:
            return cls(point, point, empty)
        # Plain numbers are the bulk of most files, and skip the rules for all other spellings.
        comma = point.copy()
        if (dotted := entries.str.contains(".", literal=True)).any():
            comma[dotted.fill_null(False).to_numpy()] = np.nan
            thousands = (
                entries.str.contains(r"^[+-]?[1-9]\d{0,2}\.\d{3}$").fill_null(False).to_numpy()
            )
            comma[thousands] = (point[thousands] * 1000).round()
        if (others := np.isnan(point) & ~empty).any():
            rest = Distinct.of(entries.filter(pl.Series(others)))
            found = np.array([values.parse_number(text) for text in rest.texts])
            point[others], comma[others] = found[rest.place].T
            empty[others] = rest.map(lambda text: text.casefold() in values.EMPTY_NUMBER_WORDS)
        return cls(point, comma, empty)

    @cached_property
    def words(self) -> Bools:
        return np.asarray(np.isnan(self.point) & np.isnan(self.comma) & ~self.empty)

    @property
    def is_mostly_numbers(self) -> bool:
        return bool(2 * np.count_nonzero(self.words) < np.count_nonzero(~self.empty))

    @cached_property
    def ambiguous(self) -> Bools:
        if self.point is self.comma:
            return np.zeros(len(self.empty), bool)
        return np.asarray(np.abs(self.point - self.comma) > 0)

    def each_alone(self, mark: str | None) -> Floats:
        """Each cell in the one way that it can be read, or else with `mark`; NaN without one."""
        if self.point is self.comma:
            return self.point
        either = {".": self.point, ",": self.comma}.get(mark or "", np.nan)
        return np.where(self.ambiguous, either, np.fmax(self.point, self.comma))

    def mark(self) -> str | None:
        """The decimal mark, if some cells can be read in one way only."""
        if self.point is self.comma:
            return None
        no_point, no_comma = np.isnan(self.point), np.isnan(self.comma)
        if np.array_equal(no_point, no_comma):
            return None
        return "." if np.count_nonzero(no_point) <= np.count_nonzero(no_comma) else ","


class NumberReader:
    """The decimal mark is the option's, else the column's own, else that of the other columns."""

    def __init__(self, table: Table, decimal: str | None) -> None:
        self._table, self._option = table, decimal
        self._used: Counter[str] = Counter()

    @property
    def decimal(self) -> str | None:
        return next((mark for mark, _ in self._used.most_common()), None)

    def read(self, name: str, parsed: ParsedNumbers | None = None) -> tuple[Floats, Bools]:
        """The numbers, and which cells are neither a number nor empty."""
        parsed = parsed or ParsedNumbers.of(self._table.columns[name])
        mark = self._option or parsed.mark()
        if mark is None and parsed.ambiguous.any():
            mark = self._table_mark or self._default_mark(name, parsed.ambiguous)
        if mark is not None:
            self._used[mark] += 1
        numbers = parsed.comma if mark == "," else parsed.point
        return numbers, np.isnan(numbers) & ~parsed.empty

    @cached_property
    def _table_mark(self) -> str | None:
        columns = map(ParsedNumbers.of, self._table.columns.values())
        marks = {parsed.mark() for parsed in columns if parsed.is_mostly_numbers} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _default_mark(self, name: str, ambiguous: Bools) -> str:
        """Commas between cells mean a decimal point. So does JSON, unless a comma is in play."""
        reading, entries = self._table.reading, self._table.columns[name]
        has_commas = entries.str.contains(",").any()
        if reading.separator == "," or (reading.format not in ("csv", "excel") and not has_commas):
            return "."
        message = (
            "{} may have a decimal mark or a thousands mark, and nothing in the file tells which. "
            'Set the option read.decimal (--decimal) to "." or ","'
        )
        raise InvalidInputError.of(
            "ambiguous_number", self._table.faults(name, ambiguous, message)[:1]
        )
