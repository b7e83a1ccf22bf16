"""A reader for Parquet, which honours the column types that pandas records in its metadata."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from pydantic_core import from_json

from lendkern.data.schema import ReadSummary
from lendkern.errors import excerpt
from lendkern.readers.table import Table, build_table, check_size, unreadable_file_error
from lendkern.settings import Limits
from lendkern.values import normalize_text

PIECE_CELLS = 4_000_000
_MONTHS = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DAY_NAMES = ("THU", "FRI", "SAT", "SUN", "MON", "TUE", "WED")  # 1970 began on a Thursday
_FAILURES = (
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
    *(OSError, ValueError, AttributeError),
)


def read_parquet(source: Path | bytes, limits: Limits, whole: bool) -> Iterator[Table]:
    """Read Parquet as one table if `whole`, and otherwise as a table for each slice of rows."""
    # polars knows only named zones. With this it hands +05:30 on, for `_to_local_time`.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False).drop(
            "__index_level_0__", strict=False
        )
        kinds, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
        pandas_columns = from_json(pl.read_parquet_metadata(file).get("pandas", "{}")).get(
            "columns", []
        )
        pandas_columns = {entry.get("field_name"): entry for entry in pandas_columns}
        categories = {
            normalize_text(name)
            for name in kinds
            if pandas_columns.get(name, {}).get("pandas_type") == "categorical"
        }
        scan = scan.with_columns(
            pl.lit(None, kind).alias(name) for name, kind in kinds.items() if kind.is_nested()
        )
        step = max(rows if whole else PIECE_CELLS // max(len(kinds), 1), 1)
        for start in range(0, max(rows, 1), step):
            piece, lines = scan.slice(start, step), min(step, rows - start)
            _check_unpacked_size(piece, lines, limits)
            columns = [
                _to_plain_type(c, pandas_columns.get(c.name, {}).get("numpy_type", ""))
                for c in piece.collect()
            ]
            table = build_table(
                kinds.names(),
                columns,
                limits,
                start + 1 + np.arange(lines),
                ReadSummary(format="parquet"),
            )
            yield replace(
                table,
                categories=table.categories | categories,
                share=(start + lines) / max(rows, 1),
            )
    except _FAILURES as error:
        raise unreadable_file_error(f"it is damaged Parquet ({excerpt(error)})") from error


def _check_unpacked_size(scan: pl.LazyFrame, rows: int, limits: Limits) -> None:
    """Apply the size limits before loading, since repeated texts take no room in the file."""
    kinds = scan.collect_schema().dtypes()
    check_size(rows, len(kinds), limits)
    size = 8 * rows * len(kinds)
    for index, kind in enumerate(kinds):
        if kind in (pl.String, pl.Categorical, pl.Enum):
            texts = scan.select(text=pl.nth(index), len=1)
            if kind != pl.String:
                texts = texts.group_by("text").len()
            lengths = pl.col("text").cast(pl.String).str.len_bytes().cast(pl.Int64) * pl.col("len")
            size += texts.select(lengths.sum()).collect(engine="streaming").item()
            limits.check_unpacked(size)


def _to_plain_type(entries: pl.Series, pandas_type: str) -> pl.Series:
    """Convert periods to dates, 16-byte values to UUIDs, and times to their zone's clock."""
    if hasattr(entries.dtype, "ext_storage"):
        entries = entries.ext.storage()
    if period := re.fullmatch(r"period\[(\w+)(?:-(\w+))?\]", pandas_type):
        return _first_days(entries, *period.groups())
    if entries.dtype == pl.Binary and (entries.bin.size() == 16).all():
        digits = entries.bin.encode("hex")
        return digits.str.replace(r"(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    return _to_local_time(entries) if entries.dtype == pl.Datetime else entries


def _to_local_time(times: pl.Series) -> pl.Series:
    """Convert times in a fixed-offset zone, such as +05:30, to that zone's clock time."""
    zone = re.fullmatch(r"([+-])(\d\d):?(\d\d)", getattr(times.dtype, "time_zone", None) or "")
    if zone is None:
        return times
    utc = times.to_physical().cast(pl.Datetime(getattr(times.dtype, "time_unit", "us")))
    return utc.dt.offset_by(f"{zone[1].strip('+')}{zone[2]}h{zone[3]}m")


def _first_days(ordinals: pl.Series, unit: str, anchor: str | None) -> pl.Series:
    """Convert pandas periods, counted from 1970, to their first days.

    Periods shorter than a day are left unread.
    """
    if unit in _MONTHS:
        months = pl.lit(ordinals) * _MONTHS[unit] + _MONTH_NAMES.index(anchor or "DEC") - 11
        return pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series()
    if unit == "W":
        return (7 * ordinals + _DAY_NAMES.index(anchor or "SUN") - 13).cast(pl.Date)
    if unit == "D":
        return ordinals.cast(pl.Date)
    return pl.Series(dtype=pl.Binary).clear(len(ordinals))
