"""Create the prediction log's inbox."""

import sqlalchemy as sa
from alembic import op

revision = "inbox_1"
down_revision = None
branch_labels = ("inbox",)


def upgrade() -> None:
    op.create_table(
        "inbox",
        sa.Column("newest", sa.String(), nullable=False),
        sa.Column("oldest", sa.String(), nullable=False),
        sa.Column("entries", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("newest", name="pk_inbox"),
    )
