"""Terminal output: results on standard output, notes and progress on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from lendkern.errors import LendkernError

# Without markup, a category named "[bold]" stays text.
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
notes = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def printable(value: object) -> str:
    """Format a value for people, without the control characters that a terminal would obey."""
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.4g}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
    return "".join(char if char.isprintable() else " " for char in str(value))


def one_line(value: object) -> object:
    """Format a JSON object or list on one line. Other values pass unchanged."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {one_line(member)}" for name, member in value.items()) or None
    return to_json(value).decode() if isinstance(value, list) else value


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def money(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def print_json(value: object) -> None:
    write_chunks([to_json(value, indent=2), b"\n"], None)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    if not results.is_terminal:
        results.width = 250  # a pipe has no edge to wrap at
    results.print(table if table.row_count else empty, soft_wrap=False)


def print_section(headers: list[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table after a blank line, or nothing if it has no rows."""
    if rows:
        results.print()
        print_table(headers, rows)


def print_facts(facts: dict[str, object]) -> None:
    """Print labels and values in two aligned columns."""
    width = max(map(len, facts))
    for label, value in facts.items():
        results.print(f"{label:<{width}}  {printable(value)}")


def write_chunks(chunks: Iterable[bytes], path: Path | None) -> None:
    """Write to a file, or to standard output if `path` is None."""
    if path is None:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    with path.open("wb") as file:
        file.writelines(chunks)
    notes.print(f"Wrote {path}")


@contextmanager
def atomic_path(path: Path | None) -> Iterator[Path | None]:
    """Give a temporary path that replaces `path` only if the block succeeds.

    A run that fails midway must not leave what looks like a smaller portfolio.
    """
    if path is None or (path.exists() and not path.is_file()) or path.is_symlink():
        yield path
        return
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def progress_bar(stage: str) -> Iterator[Callable[[float, str], None]]:
    text = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), text)
    with Progress(
        *columns,
        console=notes,
        transient=True,
        redirect_stdout=False,
        disable=not notes.is_terminal,
    ) as bar:
        task = bar.add_task(stage, total=1)
        yield lambda fraction, stage: bar.update(task, completed=fraction, description=stage)


def print_error(error: LendkernError | OSError) -> None:
    detail = error.detail if isinstance(error, LendkernError) else str(error)
    notes.print(f"Error: {printable(detail)}", style="red")
    for fault in getattr(error, "faults", ()):
        if str(fault) not in detail:
            notes.print(f"  {printable(fault)}")
