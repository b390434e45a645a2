"""Entries may hold small cells. No row changes, but an earlier release must not read new ones."""

revision = "inbox_4"
down_revision = "inbox_3"


def upgrade() -> None:
    pass
