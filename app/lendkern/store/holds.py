"""Legal holds. A customer's data stays while any hold names them."""

import sqlalchemy as sa

from lendkern.store.clock import stamp
from lendkern.store.database import Connection, Row, first, rows
from lendkern.store.decisions import id_hash
from lendkern.store.tables import holds


def add(tx: Connection, hold: Row) -> Row:
    row = {**hold, "customer_hash": id_hash(hold["customer_id"]), "created_at": stamp()}
    tx.execute(holds.insert(), row)
    return row


def find(tx: Connection, customer: str | None) -> list[Row]:
    """One customer's holds, or everyone's. Oldest first."""
    query = sa.select(holds).order_by(holds.c.id)
    if customer is not None:
        query = query.where(holds.c.customer_hash == id_hash(customer))
    return rows(tx, query)


def remove(tx: Connection, hold_id: str) -> Row | None:
    found = first(tx, sa.select(holds).where(holds.c.id == hold_id))
    tx.execute(holds.delete().where(holds.c.id == hold_id))
    return found
