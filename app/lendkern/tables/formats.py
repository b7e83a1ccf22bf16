"""One way to read a table, whatever its format. The content tells the format, not the name."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import polars as pl
from pydantic_core import from_json

from lendkern.errors import Fault, InvalidInput, excerpt
from lendkern.model.schema import Reading
from lendkern.model.spec import ReadOptions
from lendkern.model.values import plain_number
from lendkern.settings import Limits
from lendkern.tables.layout import HEAD_ROWS, Line, matches, table_from_lines
from lendkern.tables.table import (
    Table,
    build_table,
    check_size,
    require_single_values,
    table_from_rows,
)
from lendkern.tables.workbook import read_workbook

SEPARATORS = ",;\t|"

_LIBSVM = re.compile(r"(#.*\n|\s)*[+-]?[\d.]+([ \t]+\d+:[-+\d.eE]+)+[ \t]*(#|\r|\n|$)")


def read_table(
    source: Path | bytes, expect: Collection[str], options: ReadOptions, limits: Limits
) -> Table:
    """`expect` names columns that the header should have, which is how it is found."""
    data = source if isinstance(source, bytes) else source.read_bytes()
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:1000]):
        return _read_parquet(data, limits)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(data, expect, options, limits)
    decoded = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10
    ).best()
    if decoded is None or "\0" in (text := str(decoded).removeprefix("\ufeff")):
        raise unreadable("it is not text in UTF-8, UTF-16 or Windows-1252, Excel or Parquet")
    reading = Reading(encoding=decoded.encoding.replace("_", "-"))
    del data, decoded
    if re.match(r"\s*(\{\s*[\"}]|\[\s*[{\]])", text):
        return _read_json(text, limits, reading)
    if _LIBSVM.match(text[:1_000_000]):
        return _read_libsvm(text, expect, limits, reading)
    separator = options.separator or _find_separator(text[:65536], expect)
    reading = reading.model_copy(update={"format": "csv", "separator": separator})
    return table_from_lines(_csv_lines(text, separator), expect, limits, reading)


def unreadable(cause: object, line: int | None = None) -> InvalidInput:
    message = f"the file cannot be read: {excerpt(cause, 200)}"
    return InvalidInput.of("unreadable_file", [Fault(None, message, line)])


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text))


def _find_separator(sample: str, expect: Collection[str]) -> str:
    """The one that brings out the expected names; failing that, the one that fits the rows."""
    head = list(islice(_lines(sample), HEAD_ROWS))
    found = {
        separator: max(
            (matches(line.replace('"', "").split(separator), expect) for line in head), default=0
        )
        for separator in SEPARATORS
    }
    best = [separator for separator in SEPARATORS if found[separator] == max(found.values())]
    return max(best, key=lambda separator: _regularity(head, separator))


def _regularity(head: list[str], separator: str) -> tuple[int, int]:
    """How many rows split into the commonest number of cells above one, and that number."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        for row in csv.reader(head, delimiter=separator, skipinitialspace=True):
            widths[len(row)] += len(row) > 1
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))


def _csv_lines(text: str, separator: str) -> Iterator[Line]:
    if separator in '"\r\n':
        raise unreadable(f"{separator!r} cannot be a separator")
    reader = csv.reader(_lines(text.rstrip("\x1a")), delimiter=separator, skipinitialspace=True)
    start, widest = 1, 1
    try:
        for entries in reader:
            if reader.line_num > start and any(_swallowed(c, separator, widest) for c in entries):
                raise unreadable("a quotation mark is opened and not closed", start)
            yield start, entries
            start, widest = reader.line_num + 1, max(widest, len(entries))
    except csv.Error as error:
        raise unreadable(f"{error}; is a quotation mark left open?", start) from error


def _swallowed(entry: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines holds what looks like further rows."""
    return "\n" in entry.replace("\r", "\n") and entry.count(separator) >= max(width - 1, 2)


def _read_parquet(data: bytes, limits: Limits) -> Table:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        _check_parquet(scan, limits)
        frame = scan.collect().drop("__index_level_0__", strict=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise unreadable(f"it is damaged Parquet ({excerpt(error)})") from error
    return build_table(
        frame.columns, frame.get_columns(), limits, reading=Reading(format="parquet")
    )


def _check_parquet(scan: pl.LazyFrame, limits: Limits) -> None:
    """Repeated values take no room in the file, so texts are measured before they are laid out."""
    kinds, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
    check_size(rows, len(kinds), limits)
    size = 8 * rows * len(kinds)
    for place, (name, kind) in enumerate(kinds.items()):
        require_single_values(name, kind)
        if kind in (pl.String, pl.Categorical, pl.Enum):
            texts = scan.select(text=pl.nth(place), len=1)
            if kind != pl.String:
                texts = texts.group_by("text").len()
            lengths = pl.col("text").cast(pl.String).str.len_bytes().cast(pl.Int64) * pl.col("len")
            size += texts.select(lengths.sum()).collect(engine="streaming").item()
            limits.check_unpacked(size)


def _read_json(text: str, limits: Limits, reading: Reading) -> Table:
    is_list = text.lstrip().startswith("[")
    rows: list[Any] = []
    numbers: list[int] = []
    for number, line in enumerate([text] if is_list else _lines(text), 1):
        if line.strip():
            try:
                rows += from_json(line) if is_list else [from_json(line)]
            except ValueError as error:
                raise unreadable(
                    f"it is not JSON ({error})", None if is_list else number
                ) from error
            numbers += range(1, len(rows) + 1) if is_list else [number]
            check_size(len(rows), 0, limits)
    for number, row in zip(numbers, rows, strict=True):
        if not isinstance(row, dict):
            raise unreadable("a row is not a JSON object", number)
    reading = reading.model_copy(update={"format": "json" if is_list else "jsonl"})
    return table_from_rows(rows, limits, np.array(numbers, np.int64), reading)


def _read_libsvm(text: str, expect: Collection[str], limits: Limits, reading: Reading) -> Table:
    """The columns are `label`, 1, 2 and so on. A feature that a line leaves out is 0."""
    numbers: list[int] = []
    rows: list[dict[int, float | None]] = []
    for number, line in enumerate(_lines(text), 1):
        if words := line.partition("#")[0].split():
            pairs = [word.partition(":")[::2] for word in words[1:]]
            row = {int(k): plain_number(v) for k, v in pairs if k.isdecimal() and len(k) < 10}
            row[-1] = plain_number(words[0])
            if len(row) < len(words) or None in row.values():
                raise unreadable("this is not `label index:value ...`", number)
            numbers.append(number)
            rows.append(row)
            check_size(len(rows), 0, limits)
    used = {index for row in rows for index in row if index >= 0}
    used |= {int(name) for name in expect if name.isdecimal() and len(name) < 10}
    indices = range(min(1, *used), max(used) + 1)
    check_size(len(rows), len(indices), limits)
    columns = (pl.Series([row.get(index, 0.0) for row in rows]) for index in (-1, *indices))
    reading = reading.model_copy(update={"format": "libsvm"})
    return build_table(["label", *map(str, indices)], columns, limits, np.array(numbers), reading)
