"""The day on which a loan defaulted, or was last seen good."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("outcomes", sa.Column("date", sa.Text()))
