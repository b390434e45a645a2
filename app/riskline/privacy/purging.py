"""Deleting for good, without keeping other writers waiting."""

import time
from typing import Any

from sqlalchemy import ColumnElement, delete, select, tuple_

from riskline.context import Context
from riskline.database import Base, Database
from riskline.datasets.apart import Lane
from riskline.errors import UnavailableError
from riskline.privacy.remnants import vacuum_remnants

_PIECE_ROWS = 2_000
_PAUSE_SECONDS = 0.02  # SQLite's waiting writers poll, so they need a gap to find.
_CHECKPOINT_TRIES = 200
_CHECKPOINT_WAIT_MS = 50

_scrubs = Lane(12, "erasures and deletions")
"""Apart from uploads, so that none of those can cut a deletion short."""


def delete_in_pieces(context: Context, entity: type[Base], *where: ColumnElement[bool]) -> int:
    """Delete in short transactions, and return how many rows went."""
    columns = list(entity.__table__.primary_key)
    key: ColumnElement[Any] = columns[0] if len(columns) == 1 else tuple_(*columns)
    rest = select(*columns).where(*where).order_by(*columns).limit(_PIECE_ROWS)
    piece, count = rest, 0
    while True:
        with context.database.read() as session:  # The search may be long, and takes no lock.
            rows = [tuple(row) for row in session.execute(piece)]
        if not rows:
            return count
        keys = [row[0] for row in rows] if len(columns) == 1 else rows
        with context.database.write() as session:
            session.connection().execute(delete(entity).where(key.in_(keys)))
        piece, count = rest.where(key > keys[-1]), count + len(keys)
        time.sleep(_PAUSE_SECONDS)


def empty_write_ahead_logs(context: Context) -> None:
    """SQLite zeroes what it deletes, but old copies of pages stay in its log until this."""
    if context.database.is_sqlite:
        for database in (context.database, context.inbox):
            _truncate_log(database)


def clear_remnants(context: Context, text: str) -> None:
    """Leave no copy of deleted rows with a text. A VACUUM holds up writers, but is seldom due."""
    empty_write_ahead_logs(context)
    if context.database.is_sqlite:
        files = [database.engine.url.database for database in (context.database, context.inbox)]
        with context.scratch() as scratch:
            if _scrubs.run(context, vacuum_remnants, files, text, str(scratch)):
                empty_write_ahead_logs(context)


def _truncate_log(database: Database) -> None:
    with database.engine.connect() as connection:
        connection.detach()  # The pool must not get back a connection that is so impatient.
        # While a checkpoint waits for readers it holds up writers, predictions among them.
        connection.exec_driver_sql(f"PRAGMA busy_timeout={_CHECKPOINT_WAIT_MS}")
        for _ in range(_CHECKPOINT_TRIES):
            if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                return
            time.sleep(_CHECKPOINT_WAIT_MS / 1_000)
    raise UnavailableError(
        "The rows are deleted, but a long read, such as a backup, keeps old copies in SQLite's "
        "write-ahead log. Try again when it ends."
    )
