"""Which reviewer has which referral open."""

import sqlalchemy as sa

from lendkern.store.clock import stamp
from lendkern.store.database import Connection
from lendkern.store.decisions import Filter
from lendkern.store.tables import claims, decisions


def oldest(tx: Connection, which: Filter, after: str) -> str | None:
    query = sa.select(decisions.c.id).where(*which.conditions(), decisions.c.id > after)
    found: str | None = tx.scalar(query.order_by(decisions.c.id).limit(1))
    return found


def release(tx: Connection, reviewer: str) -> None:
    """End this reviewer's claim, and all that have run out."""
    tx.execute(claims.delete().where((claims.c.reviewer == reviewer) | (claims.c.until < stamp())))


def take(tx: Connection, decision_id: str, reviewer: str, until: str) -> bool:
    """False if someone holds it. The transaction must have the claims' lock."""
    if tx.scalar(sa.select(claims.c.until).where(claims.c.decision_id == decision_id)):
        return False
    tx.execute(claims.insert().values(decision_id=decision_id, reviewer=reviewer, until=until))
    return True
