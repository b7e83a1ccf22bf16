"""The record of decisions as CSV."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

from pydantic import Field
from pydantic_core import to_json

from lendkern.db import registry
from lendkern.db.database import Database
from lendkern.decisioning.outputs import OUTPUTS, joined, outputs_of
from lendkern.services.catalog.versions import spec_of
from lendkern.services.decisions.log import DecisionPage, DecisionRecord, Search, find_decisions
from lendkern.writers.csv_out import csv_lines

PAGE_ROWS = 500
_RELEASED_COLUMNS = (
    *("decision_id", "decided_at", "application_id", "customer_id", "model", "version"),
    *("model_digest", "policy_version", "trial", "decision", "final_decision", "pd", "score"),
    *("bad", "reasons", "overridden_by", "override_reason", "applicant", "links", "final_reasons"),
    *("rules", "segment", "grade", "terms", "overridden_at", "outcome_date"),
)
# Programs may count columns, so new outputs go at the end.
COLUMNS = [name for name in dict.fromkeys([*_RELEASED_COLUMNS, *OUTPUTS]) if name != "warnings"]
COLUMNS += ["outcome_status"]


class ExportRequest(Search):
    excel: bool = Field(False, description="Start with the mark by which Excel knows UTF-8.")
    decimal: Literal[".", ","] = Field(".", description="With a comma, `;` separates the cells.")


def export_decisions(database: Database, request: ExportRequest) -> Iterator[bytes]:
    """Yield every matching decision as CSV, read a page at a time.

    The first page is read before the reply starts.
    """

    columns = _columns_for(database, request.model)

    def page_after(cursor: str | None) -> DecisionPage:
        return find_decisions(database, request.filter(), cursor, PAGE_ROWS, request.order)

    def rows(page: DecisionPage) -> Iterator[list[Any]]:
        while True:
            yield from (_csv_row(record, columns) for record in page.decisions)
            if page.next_cursor is None:
                return
            page = page_after(page.next_cursor)

    lines = csv_lines(columns, rows(page_after(None)), request.decimal)
    return chain([BOM_UTF8] * request.excel, lines)


def _columns_for(database: Database, model: str | None) -> list[str]:
    """List the columns, with a model's own outputs only if the export may hold its decisions."""
    with database.read() as tx:
        names = registry.model_names(tx) if model is None else [model]
        rows = [row for name in names for row in registry.versions_of(tx, name)]
        given = {name for row in rows for name in outputs_of(spec_of(tx, row))}
    absent = {name for name, output in OUTPUTS.items() if output.only_if} - given
    return [name for name in COLUMNS if name not in absent]


def _csv_row(record: DecisionRecord, columns: list[str]) -> list[Any]:
    row = record.model_dump(mode="json", include={*COLUMNS, "overrides", "outcomes"})
    override, outcome = (row["overrides"] or [{}])[-1], (row["outcomes"] or [{}])[-1]
    row |= {name: output.cells([row.get(name)])[0] for name, output in OUTPUTS.items()}
    row |= {
        "overridden_by": override.get("by"),
        "override_reason": override.get("reason"),
        "overridden_at": override.get("at"),
        "outcome_date": outcome.get("date"),
        "outcome_status": outcome.get("status"),
        "applicant": to_json(record.applicant).decode(),
        "links": to_json(record.links).decode(),
        "final_reasons": joined("text")(row["final_reasons"]),
    }
    return [row[name] for name in columns]
