"""Taking in what became of the loans."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self, TypeVar

from pydantic import BaseModel, Field, model_validator

from lendkern.datasets.applications import outcomes_from_table
from lendkern.model.spec import ReadOptions, Shape
from lendkern.services.admin.events import Actor
from lendkern.services.names import ExternalId, Label
from lendkern.services.parsing import parse_batch, validated
from lendkern.services.readers import OwnProcess
from lendkern.services.scoring.intake import SMALL_BYTES
from lendkern.services.service import Service
from lendkern.store import outcomes
from lendkern.tables.formats import read_table

Item = TypeVar("Item")

CHUNK_ROWS = 1_000  # one commit; decisions get their turn between chunks


class Outcome(Shape):
    decision_id: Label | None = None
    application_id: ExternalId | None = Field(
        None, description="Without `decision_id`: this application's latest decision."
    )
    bad: bool = Field(description="Whether the loan defaulted.")

    @model_validator(mode="after")
    def _names_a_decision(self) -> Self:
        if self.decision_id is None and self.application_id is None:
            raise ValueError("give decision_id or application_id")
        return self


class OutcomesRequest(Shape):
    outcomes: list[Outcome]


class UnknownId(BaseModel):
    row: int = Field(description="Its place among the outcomes, from 1.")
    decision_id: str | None
    application_id: str | None


class OutcomesReceipt(BaseModel):
    received: int
    recorded: int = Field(description="Decisions that had no outcome.")
    corrected: int = Field(description="Decisions whose outcome changed.")
    unchanged: int = Field(description="Decisions that had this outcome already.")
    unknown: list[UnknownId]


def record_json(service: Service, body: bytes, model: str | None, actor: Actor) -> OutcomesReceipt:
    limits = service.settings.for_batches()
    reader = service.batch_reader if len(body) > SMALL_BYTES else OwnProcess()
    given = reader.run(limits, parse_batch, body, "outcomes", limits)
    return record_outcomes(service, validated(OutcomesRequest, given).outcomes, model, actor)


def record_file(
    service: Service, source: Path | bytes, options: ReadOptions, model: str | None, actor: Actor
) -> OutcomesReceipt:
    limits = service.settings.for_batches()
    table = service.batch_reader.run(limits, read_table, source, ["bad"], options, limits)
    given = validated(OutcomesRequest, {"outcomes": outcomes_from_table(table)})
    return record_outcomes(service, given.outcomes, model, actor)


def record_outcomes(
    service: Service, given: Sequence[Outcome], model: str | None, actor: Actor
) -> OutcomesReceipt:
    """Of two outcomes for one decision the last stands, so sending all again changes nothing."""
    if model is not None:
        service.cache.row(model)
    wanted: dict[str, bool] = {}
    unknown = []
    for row, (outcome, ids) in enumerate(_matched(service, given, model), 1):
        wanted.update(dict.fromkeys(ids, outcome.bad))
        if not ids:
            unknown.append(UnknownId(row=row, **outcome.model_dump(exclude={"bad"})))
    recorded = corrected = 0
    for chunk in _chunks(sorted(wanted.items())):
        with service.database.write(lock="outcomes") as tx:
            new, changed = outcomes.put(tx, dict(chunk), actor.key_id)
        recorded, corrected = recorded + new, corrected + changed
    return OutcomesReceipt(
        received=len(given),
        recorded=recorded,
        corrected=corrected,
        unchanged=len(wanted) - recorded - corrected,
        unknown=unknown,
    )


def _matched(
    service: Service, given: Sequence[Outcome], model: str | None
) -> Iterator[tuple[Outcome, list[str]]]:
    """Each outcome with the ids of the decisions that it means."""
    for chunk in _chunks(given):
        ids = {o.decision_id for o in chunk if o.decision_id}
        applications = {o.application_id for o in chunk if o.application_id and not o.decision_id}
        with service.database.read() as tx:
            known = outcomes.known_decisions(tx, ids, model)
            by_application = outcomes.decisions_of(tx, applications, model)
        for outcome in chunk:
            if outcome.decision_id is None:
                yield outcome, by_application.get(outcome.application_id or "", [])
            else:
                yield outcome, [outcome.decision_id] if outcome.decision_id in known else []


def _chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + CHUNK_ROWS] for start in range(0, len(items), CHUNK_ROWS))
