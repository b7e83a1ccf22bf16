"""A decision's amount and offered rate, and the money lost on a default."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table, column in (("decisions", "amount"), ("decisions", "rate"), ("outcomes", "loss")):
        op.add_column(table, sa.Column(column, sa.Double()))
