"""Postgres compresses large rows, which takes longer than scoring them. These last a second."""

from alembic import op

revision = "inbox_3"
down_revision = "inbox_2"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE inbox ALTER COLUMN entries SET STORAGE EXTERNAL")
