"""`score`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Annotated

import typer
from pydantic import Field, TypeAdapter

from lendkern.cli import options
from lendkern.cli.output import notes, write_chunks
from lendkern.model.spec import ReadOptions
from lendkern.render.csv_out import csv_lines
from lendkern.services.admin.events import COMMAND_LINE
from lendkern.services.parsing import validated
from lendkern.services.scoring.applications import Decision, Refusal
from lendkern.services.scoring.batches import Batch, score_file
from lendkern.services.scoring.intake import Query

commands = typer.Typer()

_FIELDS = ("application_id", "decision_id", "decision", "pd", "score")
_ENTRY: TypeAdapter[Decision | Refusal] = TypeAdapter(
    Annotated[Decision | Refusal, Field(union_mode="left_to_right")]
)


@commands.command()
def score(
    file: options.InputFile,
    model: Annotated[
        str | None, typer.Option(help="May be left out where there is only one.")
    ] = None,
    version: options.VersionOption = None,
    output: options.OutputFile = None,
    trial: Annotated[
        bool, typer.Option("--trial", help="Keep the decisions out of monitoring and retraining.")
    ] = False,
    idempotency_key: Annotated[
        str | None, typer.Option(help="Run again with the same key, and no row is decided twice.")
    ] = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON Lines, not CSV.")] = False,
) -> None:
    """Decide on every applicant in a file. Exits with 1 if any row got no decision."""
    service, name = options.open_model(model)
    read = options.given(decimal=decimal, date_order=date_order, separator=separator, sheet=sheet)
    batch = Batch(query=Query(name, version, trial, idempotency_key), actor=COMMAND_LINE)
    deployment = service.cache.deployment(name, version)
    tally: Counter[str] = Counter()

    def counted(entries: Iterable[bytes]) -> Iterator[tuple[bytes, Decision | Refusal]]:
        for entry in entries:
            result = _ENTRY.validate_json(entry)
            tally[result.decision if isinstance(result, Decision) else "error"] += 1
            yield entry, result

    if output is not None:
        output.touch()  # an unwritable path must fail before any decision is recorded
    entries = counted(
        score_file(service, batch, deployment, file.read_bytes(), validated(ReadOptions, read))
    )
    entries = chain(list(islice(entries, 1)), entries)  # and a refused file before any output
    if as_json:
        write_chunks((entry + b"\n" for entry, _ in entries), output)
    else:
        rows = (_csv_row(row, result) for row, (_, result) in enumerate(entries, 1))
        write_chunks(csv_lines(["row", *_FIELDS, "reasons", "warnings", "error"], rows), output)
    notes.print(", ".join(f"{kind}: {count}" for kind, count in sorted(tally.items())))
    raise typer.Exit(1 if tally["error"] else 0)


def _csv_row(row: int, result: Decision | Refusal) -> list[object]:
    if isinstance(result, Refusal):
        return [row, result.application_id, *[None] * 6, result.error.detail]
    return [
        *(row, result.application_id, result.decision_id, result.decision, result.pd, result.score),
        "; ".join(reason.text for reason in result.reasons),
        "; ".join(warning.message for warning in result.warnings),
        None,
    ]
