"""Legal holds. A customer's data stays while any hold names them."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from lendkern.db.clock import new_id, stamp
from lendkern.db.database import Connection, fetch, fetch_one
from lendkern.db.decisions import id_hash
from lendkern.db.tables import holds


@dataclass(frozen=True)
class HoldRow:
    id: str
    customer_id: str
    customer_hash: str | None
    reason: str
    created_at: str
    key_id: str


def add(tx: Connection, customer: str, reason: str, key_id: str) -> HoldRow:
    hold = HoldRow(new_id(), customer, id_hash(customer), reason, stamp(), key_id)
    tx.execute(holds.insert(), asdict(hold))
    return hold


def find(tx: Connection, customer: str | None) -> list[HoldRow]:
    """Return one customer's holds, or everyone's, oldest first."""
    query = sa.select(holds).order_by(holds.c.id)
    if customer is not None:
        query = query.where(holds.c.customer_hash == id_hash(customer))
    return fetch(tx, HoldRow, query)


def remove(tx: Connection, hold_id: str) -> HoldRow | None:
    hold = fetch_one(tx, HoldRow, sa.select(holds).where(holds.c.id == hold_id))
    tx.execute(holds.delete().where(holds.c.id == hold_id))
    return hold
