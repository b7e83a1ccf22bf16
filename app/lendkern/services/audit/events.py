"""The audit log: training, promotions, policies and keys all leave an event that says who acted."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from pydantic import BaseModel, Field

from lendkern.db import events
from lendkern.db.database import Connection, Database
from lendkern.json_types import JsonObject
from lendkern.services.common.parsing import reply_from
from lendkern.settings import Scope


@dataclass(frozen=True)
class Actor:
    """Whoever makes a request or a change: a key, a signed-in person or the service itself."""

    key_id: str
    key_name: str
    scopes: frozenset[Scope] = frozenset()
    person: str | None = None  # a key's owner; None for a command or the service itself
    approval: "Approval | None" = None  # by which this proposer's change is being made


@dataclass(frozen=True)
class Approval:
    """A second person's consent to a proposed change."""

    change: str
    by: Actor


COMMAND_LINE = Actor("cli", "command line", frozenset(get_args(Scope)))


def make_actor(key_id: str, name: str, scopes: Collection[str], person: str) -> Actor:
    """Make the actor for a key or a signed-in person. An admin gets every scope."""
    granted = (scope for scope in get_args(Scope) if scope in scopes or "admin" in scopes)
    return Actor(key_id, name, frozenset(granted), person)


class Event(BaseModel):
    id: int
    at: datetime
    model: str | None
    action: str
    key_id: str
    key_name: str
    person: str | None = Field(description="Null for a command, or for the service itself.")
    detail: JsonObject


def record(tx: Connection, actor: Actor, action: str, model: str | None, **detail: Any) -> None:
    """Add an event to the audit log, in the transaction that makes the change."""
    if actor.approval is not None:
        detail |= {"change": actor.approval.change, "approved_by": actor.approval.by.person}
    events.add(
        tx, events.NewEvent(model, action, actor.key_id, actor.key_name, detail, actor.person)
    )


def list_events(
    database: Database, model: str | None = None, before: int | None = None, limit: int = 100
) -> list[Event]:
    with database.read() as tx:
        return [reply_from(Event, row) for row in events.latest(tx, model, before, limit)]
