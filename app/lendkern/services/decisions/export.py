"""The record of decisions as CSV."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

from pydantic import Field
from pydantic_core import to_json

from lendkern.db.database import Database
from lendkern.services.decisions.log import DecisionPage, DecisionRecord, Search, find_decisions
from lendkern.writers.csv_out import csv_lines

PAGE_ROWS = 500
CSV_COLUMNS = (
    *("decision_id", "decided_at", "application_id", "customer_id", "model", "version"),
    *("model_digest", "policy_version", "trial", "decision", "final_decision", "pd", "score"),
    "bad",
)
FURTHER_COLUMNS = (
    *("reasons", "overridden_by", "override_reason", "applicant", "links", "final_reasons"),
    *("rules", "segment", "grade", "terms", "overridden_at", "outcome_date"),
)


class ExportRequest(Search):
    excel: bool = Field(False, description="Start with the mark by which Excel knows UTF-8.")
    decimal: Literal[".", ","] = Field(".", description="With a comma, `;` separates the cells.")


def export_decisions(database: Database, asked: ExportRequest) -> Iterator[bytes]:
    """Every matching decision, read a page at a time. The first is read before the reply starts."""

    def page_after(cursor: str | None) -> DecisionPage:
        return find_decisions(database, asked.filter(), cursor, PAGE_ROWS, asked.order)

    def rows(page: DecisionPage) -> Iterator[list[Any]]:
        while True:
            yield from map(_csv_row, page.decisions)
            if page.next_cursor is None:
                return
            page = page_after(page.next_cursor)

    lines = csv_lines([*CSV_COLUMNS, *FURTHER_COLUMNS], rows(page_after(None)), asked.decimal)
    return chain([BOM_UTF8] * asked.excel, lines)


def _csv_row(record: DecisionRecord) -> list[Any]:
    fields = record.model_dump(mode="json", include=set(CSV_COLUMNS))
    last = record.overrides[-1] if record.overrides else None
    return [
        *(fields[column] for column in CSV_COLUMNS),
        "; ".join(reason.text for reason in record.reasons),
        last and last.by,
        last and last.reason,
        to_json(record.applicant).decode(),
        to_json(record.links).decode(),
        "; ".join(reason.text for reason in record.final_reasons),
        "; ".join(record.rules),
        record.segment,
        record.grade,
        to_json(record.terms).decode() if record.terms else None,
        last and last.model_dump(mode="json")["at"],
        record.outcomes[-1].model_dump(mode="json")["date"] if record.outcomes else None,
    ]
