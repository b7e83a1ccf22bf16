"""Keys gain an owner, and what they do names that person."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for table in ("events", "jobs", "overrides"):
        op.add_column(table, sa.Column("person", sa.Text()))
    op.add_column("keys", sa.Column("owner", sa.Text(), nullable=False, server_default=""))
    tx = op.get_bind()
    keys, events = (sa.Table(name, sa.MetaData(), autoload_with=tx) for name in ("keys", "events"))
    _name_owners(tx, keys, events)


def _name_owners(tx: sa.Connection, keys: sa.Table, events: sa.Table) -> None:
    """A key belongs to the owner of the key that made it, or else goes by its own name."""
    made = tx.execute(events.select().where(events.c.action == "key_created"))
    makers = {event.detail["id"]: event.key_id for event in made}
    owners = {"admin": "admin"}
    for key in tx.execute(keys.select().order_by(keys.c.created_at)).all():
        owners[key.id] = owners.get(makers.get(key.id, ""), key.name)
        tx.execute(keys.update().where(keys.c.id == key.id).values(owner=owners[key.id]))
