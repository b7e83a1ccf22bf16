"""Decisions as a table with one row an applicant, and that table as a file."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Literal

import polars as pl
from pydantic_core import from_json, to_json

from lendkern.json_types import JsonObject
from lendkern.writers.csv_out import FORMULA, csv_lines

Format = Literal["csv", "jsonl", "parquet"]

STRATEGY = ("rules", "segment", "grade", "terms")  # where the policy has any of them
_ENTRY = pl.Schema(
    {
        **dict.fromkeys(("application_id", "decision_id", "decision"), pl.String()),
        **dict.fromkeys(("pd", "score"), pl.Float64()),
        "reasons": pl.List(pl.Struct({"code": pl.String, "text": pl.String})),
        "warnings": pl.List(pl.Struct({"message": pl.String})),
        "error": pl.Struct({"detail": pl.String}),
    }
)


def as_json(terms: JsonObject | None) -> str | None:
    return to_json(terms).decode() if terms else None


def strategy_cells(decision: Mapping[str, Any]) -> tuple[str | None, ...]:
    """Under `STRATEGY`."""
    rules, segment, grade, terms = map(decision.get, STRATEGY)
    return "; ".join(rules or ()) or None, segment, grade, as_json(terms)


def table_of_entries(
    entries: list[bytes], first_row: int, with_codes: bool, with_strategy: bool
) -> pl.DataFrame:
    """From a batch's JSON entries."""

    def joined(column: str, field: str) -> pl.Expr:
        return (
            pl.col(column)
            .list.eval(pl.element().struct.field(field))
            .list.join("; ")
            .replace("", None)
        )

    found = pl.read_ndjson(b"\n".join(entries), schema=_ENTRY) if entries else _ENTRY.to_frame()
    if with_strategy:
        cells = [strategy_cells(from_json(entry)) for entry in entries]
        found = found.hstack(pl.DataFrame(cells, dict.fromkeys(STRATEGY, pl.String), orient="row"))
    table = found.with_columns(
        joined("reasons", "text"),
        joined("warnings", "message"),
        error=pl.col("error").struct.field("detail"),
        reason_codes=joined("reasons", "code"),
    ).with_row_index("row", first_row)
    return table if with_codes else table.drop("reason_codes")


@contextmanager
def table_writer(file: BinaryIO, kind: Format) -> Iterator[Callable[[pl.DataFrame], object]]:
    """Gives a function that appends a table. Memory does not grow with their number."""
    places = count()
    if kind == "csv":
        yield lambda table: file.write(_as_csv(table, next(places) == 0))
    elif kind == "jsonl":
        yield lambda table: file.write(table.write_ndjson().encode())
    else:
        with tempfile.TemporaryDirectory(prefix="lendkern-") as folder:
            yield lambda table: table.write_parquet(
                Path(folder, f"{next(places):09}"), compression="lz4"
            )
            pl.scan_parquet(sorted(Path(folder).iterdir()), glob=False).sink_parquet(file)


def _as_csv(table: pl.DataFrame, with_header: bool) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = pl.col(pl.String)
    table = table.with_columns(
        pl.when(text.str.contains(FORMULA)).then(text.str.replace("^", "'")).otherwise(text)
    )
    header = b"".join(csv_lines(table.columns, [])) if with_header else b""
    return header + table.write_csv(include_header=False, line_terminator="\r\n").encode()
