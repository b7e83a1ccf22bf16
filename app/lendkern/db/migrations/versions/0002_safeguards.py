"""Overrides gain reasons, and each model a policy version with the safeguards of new models."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

SAFEGUARDS = {
    "strict_warnings": True,
    "ignore_constant_columns": True,
    "strict_reasons": True,
    "min_reason_points": 1.0,
}


def upgrade() -> None:
    op.add_column("overrides", sa.Column("reasons", sa.JSON()))
    tx = op.get_bind()
    policies, events = (
        sa.Table(name, sa.MetaData(), autoload_with=tx) for name in ("policies", "events")
    )
    in_order = policies.select().order_by(policies.c.model, policies.c.version)
    at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    for model, old in {row.model: row for row in tx.execute(in_order)}.items():
        number, rules = old.version + 1, old.rules | SAFEGUARDS
        tx.execute(
            policies.insert().values(model=model, version=number, created_at=at, rules=rules)
        )
        event = {"action": "policy_upgraded", "detail": {"policy_version": number, **SAFEGUARDS}}
        tx.execute(
            events.insert().values(
                at=at, model=model, key_id="upgrade", key_name="upgrade", **event
            )
        )
