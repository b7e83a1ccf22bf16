"""Parquet, with what pandas notes in it about its own types."""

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
from lendkern.readers.table import Table, build_table, check_size, unreadable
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
    """Unless `whole`, a table for each stretch of rows."""
    # polars knows only named zones. With this it hands +05:30 on, for `_local`.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False).drop(
            "__index_level_0__", strict=False
        )
        kinds, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
        noted = from_json(pl.read_parquet_metadata(file).get("pandas", "{}")).get("columns", [])
        noted = {entry.get("field_name"): entry for entry in noted}
        categories = {
            normalize_text(name)
            for name in kinds
            if noted.get(name, {}).get("pandas_type") == "categorical"
        }
        scan = scan.with_columns(
            pl.lit(None, kind).alias(name) for name, kind in kinds.items() if kind.is_nested()
        )
        step = max(rows if whole else PIECE_CELLS // max(len(kinds), 1), 1)
        for start in range(0, max(rows, 1), step):
            piece, lines = scan.slice(start, step), min(step, rows - start)
            _check(piece, lines, limits)
            columns = [
                _plain(c, noted.get(c.name, {}).get("numpy_type", "")) for c in piece.collect()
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
        raise unreadable(f"it is damaged Parquet ({excerpt(error)})") from error


def _check(scan: pl.LazyFrame, rows: int, limits: Limits) -> None:
    """Repeated values take no room in the file, so texts are measured before they are laid out."""
    kinds = scan.collect_schema().dtypes()
    check_size(rows, len(kinds), limits)
    size = 8 * rows * len(kinds)
    for place, kind in enumerate(kinds):
        if kind in (pl.String, pl.Categorical, pl.Enum):
            texts = scan.select(text=pl.nth(place), len=1)
            if kind != pl.String:
                texts = texts.group_by("text").len()
            lengths = pl.col("text").cast(pl.String).str.len_bytes().cast(pl.Int64) * pl.col("len")
            size += texts.select(lengths.sum()).collect(engine="streaming").item()
            limits.check_unpacked(size)


def _plain(entries: pl.Series, pandas_type: str) -> pl.Series:
    if hasattr(entries.dtype, "ext_storage"):
        entries = entries.ext.storage()
    if period := re.fullmatch(r"period\[(\w+)(?:-(\w+))?\]", pandas_type):
        return _first_days(entries, *period.groups())
    if entries.dtype == pl.Binary and (entries.bin.size() == 16).all():
        digits = entries.bin.encode("hex")
        return digits.str.replace(r"(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    return _local(entries) if entries.dtype == pl.Datetime else entries


def _local(times: pl.Series) -> pl.Series:
    """The time on the clock of a zone such as +05:30."""
    zone = re.fullmatch(r"([+-])(\d\d):?(\d\d)", getattr(times.dtype, "time_zone", None) or "")
    if zone is None:
        return times
    utc = times.to_physical().cast(pl.Datetime(getattr(times.dtype, "time_unit", "us")))
    return utc.dt.offset_by(f"{zone[1].strip('+')}{zone[2]}h{zone[3]}m")


def _first_days(ordinals: pl.Series, unit: str, anchor: str | None) -> pl.Series:
    """pandas counts periods from 1970. Those shorter than a day are left unread."""
    if unit in _MONTHS:
        months = pl.lit(ordinals) * _MONTHS[unit] + _MONTH_NAMES.index(anchor or "DEC") - 11
        return pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series()
    if unit == "W":
        return (7 * ordinals + _DAY_NAMES.index(anchor or "SUN") - 13).cast(pl.Date)
    if unit == "D":
        return ordinals.cast(pl.Date)
    return pl.Series(dtype=pl.Binary).clear(len(ordinals))
