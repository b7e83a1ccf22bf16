"""The `Idempotency-Key` of each change to a model's policy or aliases. Use the model's lock."""

import hashlib
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from lendkern.store.database import Connection, fetch_one
from lendkern.store.tables import retries


@dataclass(frozen=True)
class RetryRow:
    fingerprint: str
    change_id: str | None = None  # if the request had to wait for approval


def find(tx: Connection, model: str, key: str) -> RetryRow | None:
    query = sa.select(retries.c.fingerprint, retries.c.change_id)
    query = query.where(retries.c.model == model, retries.c.key == _digest(key))
    return fetch_one(tx, RetryRow, query)


def add(tx: Connection, model: str, key: str, row: RetryRow) -> None:
    tx.execute(retries.insert().values(model=model, key=_digest(key), **asdict(row)))


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
