"""Whether a good loan was repaid, and the term for which a timed version scored it."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column(
        "outcomes", sa.Column("repaid", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for table in ("decisions", "second_opinions"):
        op.add_column(table, sa.Column("term", sa.Integer()))
