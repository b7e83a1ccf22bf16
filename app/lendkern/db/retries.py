"""The `Idempotency-Key` of each change to a policy or alias. Callers hold the model's lock."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from lendkern.db.database import Connection, fetch_one
from lendkern.db.decisions import id_hash
from lendkern.db.tables import retries


@dataclass(frozen=True)
class RetryRow:
    fingerprint: str
    change_id: str | None = None  # if the request had to wait for approval


def find(tx: Connection, model: str, key: str) -> RetryRow | None:
    query = sa.select(retries.c.fingerprint, retries.c.change_id)
    query = query.where(retries.c.model == model, retries.c.key == id_hash(key))
    return fetch_one(tx, RetryRow, query)


def add(tx: Connection, model: str, key: str, row: RetryRow) -> None:
    tx.execute(retries.insert().values(model=model, key=id_hash(key), **asdict(row)))
