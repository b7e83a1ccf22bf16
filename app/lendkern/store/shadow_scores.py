"""Second opinions: what a rival makes of the champion's decisions, and the other way round."""

from collections.abc import Collection

import sqlalchemy as sa

from lendkern.model.arrays import Floats
from lendkern.store.database import Connection, Row, rows
from lendkern.store.decisions import WITH_BODIES
from lendkern.store.monitoring import BAD, PD_STEPS, Traffic, numbers
from lendkern.store.outcomes import STANDING
from lendkern.store.tables import aliases, decision_bodies, decisions, outcomes, second_opinions


def behind(tx: Connection) -> list[Row]:
    """The aliases of rivals whose model has decided anything past their cursor."""
    later = sa.exists().where(
        decisions.c.model == aliases.c.model, decisions.c.id > aliases.c.cursor
    )
    return rows(tx, sa.select(aliases).where(aliases.c.alias != "champion", later))


def advance(tx: Connection, alias: Row, cursor: str) -> None:
    same = [aliases.c[column] == alias[column] for column in ("model", "alias", "version")]
    tx.execute(aliases.update().where(*same, aliases.c.cursor < cursor).values(cursor=cursor))


def wanted(
    tx: Connection, traffic: Traffic, others: Collection[int], after: str, limit: int
) -> list[Row]:
    """The oldest decisions past `after` on which none of the `others` has given an opinion."""
    query = sa.select(*decisions.c["id", "policy_version"], decision_bodies.c.request)
    query = query.select_from(WITH_BODIES).where(*_lacking(tx, traffic, others, after))
    return rows(tx, query.order_by(decisions.c.id).limit(limit))


def count_wanted(tx: Connection, traffic: Traffic, others: Collection[int], after: str) -> int:
    query = sa.select(sa.func.count()).select_from(decisions)
    return tx.scalar(query.where(*_lacking(tx, traffic, others, after))) or 0


def add(tx: Connection, version: int, opinions: dict[str, Row]) -> None:
    """Skips what another process has added meanwhile. Writers hold the lock "opinions"."""
    ids = second_opinions.c.decision_id
    given = sa.select(ids).where(ids.in_(opinions), second_opinions.c.version == version)
    if missing := sorted(opinions.keys() - set(tx.scalars(given))):
        fresh = [{"decision_id": id, "version": version, **opinions[id]} for id in missing]
        tx.execute(second_opinions.insert(), fresh)


def tally(tx: Connection, traffic: Traffic, others: Collection[int]) -> list[Row]:
    """Counts for each pair of verdicts, the one `given` and the `other`."""
    pair = (decisions.c.decision.label("given"), second_opinions.c.decision.label("other"))
    query = sa.select(
        *pair,
        sa.func.count().label("decisions"),
        sa.func.count(outcomes.c.bad).label("outcomes"),
        sa.func.count().filter(outcomes.c.bad).label("defaults"),
    )
    query = query.select_from(_paired(others).outerjoin(outcomes, STANDING))
    return rows(tx, query.where(*traffic.conditions(tx)).group_by(*pair))


def judged(tx: Connection, traffic: Traffic, others: Collection[int]) -> Floats:
    """Rows for the pd given, the other pd and bad, over the decisions that have all three."""
    source = _paired(others).join(outcomes, STANDING & second_opinions.c.pd.is_not(None))
    pds = [(table.c.pd, PD_STEPS) for table in (decisions, second_opinions)]
    return numbers(tx, traffic, source, [*pds, (BAD, 1)])


def swaps(tx: Connection, traffic: Traffic, others: Collection[int], limit: int) -> list[Row]:
    """The latest decisions that one side approves and the other declines."""
    given, other = decisions.c.decision, second_opinions.c.decision
    opposed = (given != other, given != "refer", other != "refer")
    query = sa.select(
        decisions.c.id.label("decision_id"),
        *(given.label("given"), decisions.c.pd.label("given_pd")),
        *(other.label("other"), second_opinions.c.pd.label("other_pd")),
        outcomes.c.bad,
    )
    query = query.select_from(_paired(others).outerjoin(outcomes, STANDING))
    query = query.where(*traffic.conditions(tx), *opposed)
    return rows(tx, query.order_by(decisions.c.id.desc()).limit(limit))


def _given_by(others: Collection[int]) -> sa.ColumnElement[bool]:
    same = second_opinions.c.decision_id == decisions.c.id
    return sa.and_(same, second_opinions.c.version.in_(others))


def _paired(others: Collection[int]) -> sa.Join:
    return decisions.join(second_opinions, _given_by(others))


def _lacking(
    tx: Connection, traffic: Traffic, others: Collection[int], after: str
) -> list[sa.ColumnElement[bool]]:
    return [decisions.c.id > after, *traffic.conditions(tx), ~sa.exists().where(_given_by(others))]
