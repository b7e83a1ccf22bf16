"""Recording outcomes: which of the granted loans defaulted, and when."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date as Day
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, Field, field_validator, model_validator

from lendkern.data.schema import WarningMessage
from lendkern.data.spec import ReadOptions
from lendkern.datasets.applications import outcomes_from_table
from lendkern.db import outcomes
from lendkern.db.clock import now, time_of
from lendkern.db.database import Database
from lendkern.db.outcomes import ReportedOutcome, Status
from lendkern.json_types import FrozenModel
from lendkern.readers.formats import read_table
from lendkern.services.audit.events import Actor
from lendkern.services.catalog.lookup import find_version
from lendkern.services.common.names import ExternalId, Label
from lendkern.services.common.parsing import parse_batch, validate_as
from lendkern.services.common.reader_process import Reader
from lendkern.survival.reported import LEEWAY_DAYS

Item = TypeVar("Item")

ID_COLUMNS = ("decision_id", "application_id")
CHUNK_ROWS = 1_000  # one commit; decisions get their turn between chunks


class Outcome(FrozenModel):
    decision_id: Label | None = None
    application_id: ExternalId | None = Field(
        None, description="Without `decision_id`: this application's latest decision."
    )
    status: Status | None = None
    bad: bool | None = Field(
        None, description="In place of `status`: true is `defaulted`, and false is `running`."
    )
    date: Day | None = Field(
        None, description="When the loan defaulted or was repaid, or was seen running."
    )

    @field_validator("date", mode="before")
    @classmethod
    def _is_a_date(cls, value: Any) -> Any:
        """Take a date, or a time as its date. A number would pass for seconds since 1970."""
        if value is None or isinstance(value, Day):
            return value
        if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value):
            with suppress(ValueError):
                return datetime.fromisoformat(value).date()
        raise ValueError("must be a date, written as 2030-01-31")

    @field_validator("date")
    @classmethod
    def _has_come(cls, day: Day | None) -> Day | None:
        if day is not None and day > _latest_day():
            raise ValueError("is in the future")
        return day

    @model_validator(mode="after")
    def _names_a_decision(self) -> Self:
        if self.decision_id is None and self.application_id is None:
            raise ValueError("give decision_id or application_id")
        return self

    @model_validator(mode="after")
    def _has_one_status(self) -> Self:
        if self.status is None and self.bad is None:
            raise ValueError("give status or bad")
        if self.status and self.bad not in (None, self.status == "defaulted"):
            raise ValueError(f"bad contradicts the status {self.status}")
        return self


class OutcomesRequest(FrozenModel):
    outcomes: list[Outcome]


class UnknownId(BaseModel):
    row: int = Field(description="Its place among the outcomes, from 1.")
    decision_id: str | None
    application_id: str | None


class OutcomesReceipt(BaseModel):
    received: int
    recorded: int = Field(description="Decisions that had no outcome.")
    corrected: int = Field(description="Decisions whose outcome or its date changed.")
    unchanged: int = Field(description="Decisions that had this outcome already.")
    unknown: list[UnknownId]
    warnings: list[WarningMessage]


def record_json(
    database: Database, reader: Reader, body: bytes, model: str | None, actor: Actor
) -> OutcomesReceipt:
    limits = reader.limits
    parsed = reader.for_json(body).run(parse_batch, body, "outcomes", limits)
    return record_outcomes(database, validate_as(OutcomesRequest, parsed).outcomes, model, actor)


def record_file(
    database: Database,
    reader: Reader,
    source: Path | bytes,
    options: ReadOptions,
    model: str | None,
    actor: Actor,
) -> OutcomesReceipt:
    limits = reader.limits
    table = reader.run(read_table, source, ["bad"], options, limits)
    rows = outcomes_from_table(table, options.date_order, _latest_day())
    request = validate_as(OutcomesRequest, {"outcomes": rows})
    return record_outcomes(database, request.outcomes, model, actor)


def record_outcomes(
    database: Database, reported: Sequence[Outcome], model: str | None, actor: Actor
) -> OutcomesReceipt:
    """Record outcomes against their decisions.

    Of two outcomes for one decision the last stands, so sending all again changes nothing.
    """
    if model is not None:
        with database.read() as tx:
            find_version(tx, model, None)
    by_decision: dict[str, ReportedOutcome] = {}
    unknown, misdated = [], []
    for row, (outcome, ids) in enumerate(_match_decisions(database, reported, model), 1):
        day = outcome.date.isoformat() if outcome.date else None
        status = outcome.status or ("defaulted" if outcome.bad else "running")
        by_decision.update(dict.fromkeys(ids, ReportedOutcome(status, day)))
        if outcome.date and any((time_of(i).date() - outcome.date).days > LEEWAY_DAYS for i in ids):
            misdated.append(row)
        if not ids:
            unknown.append(UnknownId(row=row, **outcome.model_dump(include=set(ID_COLUMNS))))
    recorded = corrected = 0
    for chunk in _chunks(sorted(by_decision.items())):
        with database.write(lock="outcomes") as tx:
            new, changed = outcomes.put(tx, dict(chunk), actor.key_id)
        recorded, corrected = recorded + new, corrected + changed
    return OutcomesReceipt(
        received=len(reported),
        recorded=recorded,
        corrected=corrected,
        unchanged=len(by_decision) - recorded - corrected,
        unknown=unknown,
        warnings=[_misdated_warning(misdated)] if misdated else [],
    )


def _latest_day() -> Day:
    return now().date() + timedelta(days=LEEWAY_DAYS)


def _misdated_warning(rows: list[int]) -> WarningMessage:
    message = (
        f"Outcomes dated before their decision: {len(rows):,}, from number {rows[0]:,} on. They "
        "are recorded, but left out of the default curves. The date is when the loan defaulted, "
        "or was last seen good."
    )
    return WarningMessage(code="misdated_outcomes", message=message)


def _match_decisions(
    database: Database, reported: Sequence[Outcome], model: str | None
) -> Iterator[tuple[Outcome, list[str]]]:
    """Yield each outcome with the ids of the decisions that it means."""
    for chunk in _chunks(reported):
        ids = {o.decision_id for o in chunk if o.decision_id}
        applications = {o.application_id for o in chunk if o.application_id and not o.decision_id}
        with database.read() as tx:
            known = outcomes.known_decisions(tx, ids, model)
            by_application = outcomes.decisions_of(tx, applications, model)
        for outcome in chunk:
            if outcome.decision_id is None:
                yield outcome, by_application.get(outcome.application_id or "", [])
            else:
                yield outcome, [outcome.decision_id] if outcome.decision_id in known else []


def _chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + CHUNK_ROWS] for start in range(0, len(items), CHUNK_ROWS))
