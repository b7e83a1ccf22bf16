"""A decision's grade and the rules that fired, where monitoring can count them."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("grade", sa.Text()))
    op.add_column("decisions", sa.Column("rules", sa.Text()))
