"""Alembic revisions in two branches: `registry`, and `inbox`, a file of its own in SQLite."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

HEADS = {"registry": "registry_2", "inbox": "inbox_4"}
SAME_ROWS = frozenset({"registry_1", "inbox_1", "inbox_2", "inbox_3", *HEADS.values()})
"""The revisions whose rows are as the heads' are, so that a backup of them loads unchanged."""


class NewerDatabaseError(OSError):
    """The database was written by a later release."""


def upgrade(connection: Connection, branch: str) -> None:
    """Bring one branch up to date, in the connection's transaction."""
    if inspect(connection).has_table("alembic_version"):
        applied = connection.scalars(text("SELECT version_num FROM alembic_version")).all()
        if HEADS[branch] in applied:
            return  # Most starts end here, without the time that importing Alembic takes.

    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, HEADS[branch])
    except CommandError as error:
        raise NewerDatabaseError(
            f"The database is from a later release of Riskline. {error}"
        ) from error
