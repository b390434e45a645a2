"""Sort the inbox's ids by their bytes. In Danish and Norwegian, aa comes after z."""

import sqlalchemy as sa
from alembic import op

revision = "inbox_2"
down_revision = "inbox_1"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        for column in ("newest", "oldest"):
            op.alter_column("inbox", column, type_=sa.String(collation="C"))
