"""API keys: made, checked and revoked.

A key is 256 random bits, so one SHA-256 protects it at rest and a check costs a microsecond.
"""

import hashlib
import secrets
import time
from datetime import datetime
from typing import get_args

from pydantic import BaseModel, Field, SecretStr

from lendkern.errors import Conflict, NotFound, Unauthorized, excerpt
from lendkern.model.spec import Shape
from lendkern.services.admin.events import Actor, Scope, record
from lendkern.services.names import Label, Person
from lendkern.services.parsing import reply_from
from lendkern.store import keys
from lendkern.store.clock import stamp
from lendkern.store.database import Connection, Database

FRESH_SECONDS = 1.0  # how long another process may go on accepting a revoked key


class KeyRequest(Shape):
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


class CurrentKey(BaseModel):
    id: str
    name: str
    owner: str | None
    scopes: list[Scope] = Field(description="What it may do; an admin key has every scope.")


class Keyring:
    def __init__(self, database: Database, admin_key: SecretStr | None) -> None:
        self._database = database
        self._configured: dict[str, Actor] = {}
        if admin_key is not None:
            admin = _actor("admin", "LENDKERN_ADMIN_KEY", ["admin"], "admin")
            self._configured[_digest(admin_key.get_secret_value().strip())] = admin
        self._stored: dict[str, Actor] = {}
        self._read_at = -FRESH_SECONDS

    def recall(self, secret: str) -> Actor | None:
        """The key's holder if that is known without the database; else ask `identify`."""
        digest = _digest(secret)
        fresh = time.monotonic() - self._read_at < FRESH_SECONDS
        return self._configured.get(digest) or (self._stored.get(digest) if fresh else None)

    def identify(self, secret: str) -> Actor:
        self._reload()
        digest = _digest(secret)
        caller = self._configured.get(digest) or self._stored.get(digest)
        if caller is None:
            raise Unauthorized("invalid_key", "This key is unknown or has been revoked.")
        return caller

    def current(self, actor: Actor) -> CurrentKey:
        scopes = [scope for scope in get_args(Scope) if scope in actor.scopes]
        return CurrentKey(id=actor.key_id, name=actor.key_name, owner=actor.person, scopes=scopes)

    def every(self) -> list[Key]:
        with self._database.read() as tx:
            return [reply_from(Key, row) for row in keys.every(tx)]

    def create(self, request: KeyRequest, actor: Actor) -> NewKey:
        with self._database.write() as tx:
            return _add(tx, request, actor)

    def create_first_admin(self) -> NewKey | None:
        """Make an admin key if there is none, configured or stored."""
        with self._database.write(lock="keys") as tx:
            if self._configured or _admin_ids(tx):
                return None
            request = KeyRequest(name="admin", scopes=["admin"])
            return _add(tx, request, Actor("start", "first start"))

    def revoke(self, key_id: str, actor: Actor) -> None:
        with self._database.write(lock="keys") as tx:
            key = next((row for row in keys.every(tx) if row.id == key_id), None)
            if key is None:
                raise NotFound("unknown_key", f"No key has the id {excerpt(key_id)!r}.")
            if not self._configured and _admin_ids(tx) == [key_id]:
                raise Conflict("last_admin_key", "This is the last admin key. Make another first.")
            if key.revoked_at is None:
                keys.revoke(tx, key_id)
                record(tx, actor, "key_revoked", None, id=key_id, name=key.name)
        self._reload()

    def _reload(self) -> None:
        started = time.monotonic()
        with self._database.read() as tx:
            live = [row for row in keys.every(tx) if row.revoked_at is None]
        if started > self._read_at:
            self._stored = {k.digest: _actor(k.id, k.name, k.scopes, k.owner) for k in live}
            self._read_at = started


def _add(tx: Connection, request: KeyRequest, actor: Actor) -> NewKey:
    secret = f"lk_{secrets.token_urlsafe(32)}"
    owner = request.owner or actor.person or request.name
    row = keys.KeyRow(
        secrets.token_hex(6), request.name, _digest(secret), [*request.scopes], stamp(), owner
    )
    keys.add(tx, row)
    record(tx, actor, "key_created", None, id=row.id, name=row.name, scopes=row.scopes, owner=owner)
    return reply_from(NewKey, row, key=secret)


def _admin_ids(tx: Connection) -> list[str]:
    return [k.id for k in keys.every(tx) if "admin" in k.scopes and not k.revoked_at]


def _actor(key_id: str, name: str, scopes: list[str], person: str) -> Actor:
    held = (scope for scope in get_args(Scope) if scope in scopes or "admin" in scopes)
    return Actor(key_id, name, frozenset(held), person)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
