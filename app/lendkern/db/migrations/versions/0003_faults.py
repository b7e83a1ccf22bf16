"""Idempotent overrides, fallbacks on the record, and the marks of erasures under way."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("fallback", sa.Text()))
    op.add_column("overrides", sa.Column("retry_key", sa.Text()))
    op.add_column("overrides", sa.Column("fingerprint", sa.Text()))
    present = sa.text("retry_key IS NOT NULL")
    op.create_index(
        "overrides_by_retry_key",
        "overrides",
        ["retry_key"],
        unique=True,
        sqlite_where=present,
        postgresql_where=present,
    )
    op.create_table(
        "erasure_marks",
        sa.Column("job_id", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), nullable=False),
    )
