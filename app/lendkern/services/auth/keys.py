"""API keys: made, checked and revoked.

A key is 256 random bits, so one SHA-256 protects it at rest and a check costs a microsecond.
"""

import hashlib
import secrets
import time
from dataclasses import asdict, replace
from datetime import datetime
from typing import get_args

from pydantic import BaseModel, Field

from lendkern.db import changes, keys
from lendkern.db.clock import stamp
from lendkern.db.database import Connection
from lendkern.errors import (
    ApprovalRequired,
    ConflictError,
    NotFoundError,
    UnauthorizedError,
    excerpt,
)
from lendkern.json_types import FrozenModel
from lendkern.services.audit.events import Actor, make_actor, record
from lendkern.services.common.names import Label, Person
from lendkern.services.common.parsing import reply_from
from lendkern.services.gate import admin_credentials
from lendkern.services.gate.gate import ADMIN_LOCK, Gate, unapproved_credential
from lendkern.services.gate.states import Change
from lendkern.settings import Scope

FRESH_SECONDS = 1.0  # how long another process may go on accepting a revoked key
_CONFIGURED = make_actor(
    admin_credentials.CONFIGURED_ADMIN,
    admin_credentials.ADMIN_KEY,
    ["admin"],
    admin_credentials.CONFIGURED_ADMIN,
)


class KeyRequest(FrozenModel):
    name: Label = Field(examples=["loan-system"])
    scopes: list[Scope] = Field(min_length=1, examples=[["score"]])
    owner: Person | None = Field(
        None, description="Whose key it is. By default the caller's; by command, the key's name."
    )


class Key(BaseModel):
    id: str
    name: str
    owner: str
    scopes: list[Scope]
    created_at: datetime
    revoked_at: datetime | None = None


class NewKey(Key):
    key: str = Field(description="The secret. It is shown this once.")


class PendingKey(Change):
    key: str = Field(description="The secret. It is shown this once, and works once approved.")


class CurrentKey(BaseModel):
    id: str
    name: str
    owner: str | None
    person: str | None = Field(description="Who a provider says is signed in; null for a key.")
    scopes: list[Scope] = Field(description="What it may do; an admin key has every scope.")


class Keyring:
    """Makes, checks and revokes API keys. It keeps the live keys in memory for a second."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._database, self._settings = gate, gate.database, gate.settings
        secret = gate.settings.admin_key
        self._admin_digest = _digest(secret.get_secret_value().strip()) if secret else None
        self._configured: dict[str, Actor] = {}
        self._stored: dict[str, Actor] = {}
        self._read_at = -FRESH_SECONDS
        self._reload()

    def recall(self, secret: str) -> Actor | None:
        """Return the key's holder if that is known without the database; else ask `identify`."""
        digest = _digest(secret)
        fresh = time.monotonic() - self._read_at < FRESH_SECONDS
        return self._configured.get(digest) or (self._stored.get(digest) if fresh else None)

    def identify(self, secret: str) -> Actor:
        """Return the key's holder, after reading the keys again, or raise why it has none."""
        self._reload()
        digest = _digest(secret)
        if caller := self._configured.get(digest) or self._stored.get(digest):
            return caller
        if digest == self._admin_digest:
            raise unapproved_credential(admin_credentials.ADMIN_KEY)
        raise UnauthorizedError("invalid_key", "This key is unknown or has been revoked.")

    def current(self, actor: Actor) -> CurrentKey:
        scopes = [scope for scope in get_args(Scope) if scope in actor.scopes]
        person = (
            actor.person
            if admin_credentials.credential_of(actor) == admin_credentials.PROVIDER
            else None
        )
        return CurrentKey(
            id=actor.key_id, name=actor.key_name, owner=actor.person, person=person, scopes=scopes
        )

    def every(self) -> list[Key]:
        with self._database.read() as tx:
            return [reply_from(Key, row) for row in keys.every(tx)]

    def create(self, request: KeyRequest, actor: Actor) -> NewKey:
        row, secret = _new_key(request, actor)
        if "admin" not in row.scopes:
            with self._database.write() as tx:
                _add(tx, row, actor)
        else:
            try:
                self.add_admin(row, actor)
            except ApprovalRequired as pending:
                raise ApprovalRequired(PendingKey(**dict(pending.change), key=secret)) from None
        return reply_from(NewKey, row, key=secret)

    def add_admin(self, row: keys.KeyRow, actor: Actor) -> None:
        with self._gate.write(actor, "admin_key", None, asdict(row)) as tx:
            _add(tx, replace(row, created_at=stamp()) if actor.approval else row, actor)

    def create_first_admin(self) -> NewKey | None:
        """Make an admin key if there is none, configured or stored."""
        with self._database.write(lock=ADMIN_LOCK) as tx:
            if self._admin_digest or _admin_ids(tx) or self._gate.is_on(tx):
                return None
            actor = Actor("start", "first start")
            row, secret = _new_key(KeyRequest(name="admin", scopes=["admin"]), actor)
            _add(tx, row, actor)
        return reply_from(NewKey, row, key=secret)

    def revoke(self, key_id: str, actor: Actor) -> None:
        with self._database.write(lock=ADMIN_LOCK) as tx:
            key = next((row for row in keys.every(tx) if row.id == key_id), None)
            if key is None:
                raise NotFoundError("unknown_key", f"No key has the id {excerpt(key_id)!r}.")
            if not self._admin_digest and _admin_ids(tx) == [key_id]:
                raise ConflictError(
                    "last_admin_key", "This is the last admin key. Make another first."
                )
            if key.revoked_at is None:
                keys.revoke(tx, key_id)
                record(tx, actor, "key_revoked", None, id=key_id, name=key.name)
                needs_two = "admin" in key.scopes and changes.setting(tx) is not None
                if needs_two and not admin_credentials.has_two_admins(tx, self._settings):
                    detail = "That leaves no second approver. Have a new admin key approved first."
                    raise ConflictError("two_admins_needed", detail)
        self._reload()

    def _reload(self) -> None:
        started = time.monotonic()
        with self._database.read() as tx:
            live = [row for row in keys.every(tx) if row.revoked_at is None]
            is_barred = admin_credentials.ADMIN_KEY in admin_credentials.unapproved(
                tx, self._settings
            )
        if started > self._read_at:
            admin_digest = self._admin_digest
            self._configured = {admin_digest: _CONFIGURED} if admin_digest and not is_barred else {}
            self._stored = {k.digest: make_actor(k.id, k.name, k.scopes, k.owner) for k in live}
            self._read_at = started


def _new_key(request: KeyRequest, actor: Actor) -> tuple[keys.KeyRow, str]:
    secret, owner = f"lk_{secrets.token_urlsafe(32)}", request.owner or actor.person or request.name
    row = keys.KeyRow(
        secrets.token_hex(6), request.name, _digest(secret), [*request.scopes], stamp(), owner
    )
    return row, secret


def _add(tx: Connection, row: keys.KeyRow, actor: Actor) -> None:
    keys.add(tx, row)
    detail = {"id": row.id, "name": row.name, "scopes": row.scopes, "owner": row.owner}
    record(tx, actor, "key_created", None, **detail)


def _admin_ids(tx: Connection) -> list[str]:
    return [k.id for k in keys.every(tx) if "admin" in k.scopes and not k.revoked_at]


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
