"""The log's second stage: moving entries from the inbox to the indexed table, exactly once.

Under SQLite the two are separate files, so no transaction spans both. The transaction that
indexes rows therefore notes their keys, and the next one deletes them before it reads on.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.database import insert_many, large_cache, lock, read_state, write_state
from riskline.features import Hook
from riskline.predictions.entries import Block, to_blocks, unpack_entries
from riskline.predictions.tables import Prediction, inbox
from riskline.registry.tables import Version

_MOVED = "inbox_moved"
_MAX_ROWS = 2_000
_MAX_BYTES = 3 << 20
"""Records fall all over the index of their ids, so a small move writes as many of its pages."""
_BUSY_BYTES = 400_000
"""About 2,000 records. A move of this size is followed by a pause of a second."""
_LONGEST_PAUSE_SECONDS = 1.2
_DELETED_BYTES = 200_000
_REST_SECONDS = 0.003
_FREED_WEIGHT = 6
"""Deleted bytes are overwritten with zeros, and count extra to keep their checkpoints short."""
_SIZES = select(inbox.c.newest, func.length(inbox.c.entries)).order_by(inbox.c.newest)

_holding = threading.Lock()
"""The holder needs a second connection, so those who wait for it must not drain the pool."""

indexed: Hook[[Context, Session, Block]] = Hook()
"""Fired once for every logged record, in the transaction that indexes it."""


@contextmanager
def hold_log(context: Context) -> Iterator[Session]:
    """Begin a write in which nothing moves between the stages, and nothing is in both."""
    with _holding, context.database.write() as session:
        lock(session, "log")
        if moved := read_state(session, _MOVED):
            _delete(context, moved)
            write_state(session, _MOVED, [])
        yield session


def index_some(context: Context) -> bool | float:
    """Move the oldest entries, in one transaction. Return True if more wait, or else a pause.

    Under load the moves are rarer and larger, which writes fewer pages for each record.
    """
    with context.inbox.read() as waiting:
        if waiting.scalar(select(inbox.c.newest).limit(1)) is None:
            return False
    with hold_log(context) as session, large_cache(session):
        keys, size = next(_pieces(context, _SIZES.limit(_MAX_ROWS), _MAX_BYTES), ([], 0))
        with context.inbox.read() as waiting:
            packed = waiting.scalars(select(inbox.c.entries).where(inbox.c.newest.in_(keys))).all()
        for block in to_blocks(entry for joined in packed for entry in unpack_entries(joined)):
            if session.get(Version, (block.model, block.version)):  # Or else it was deleted.
                insert_many(session, Prediction, block.rows())
                indexed.fire(context, session, block)
        write_state(session, _MOVED, keys)
    is_behind = len(keys) == _MAX_ROWS or size >= _MAX_BYTES
    return is_behind or min(size / _BUSY_BYTES, _LONGEST_PAUSE_SECONDS)


def index_all(context: Context) -> None:
    """Move everything that was logged before this call."""
    with context.inbox.read() as session:
        newest = session.scalar(select(func.max(inbox.c.newest)))
    while newest:
        index_some(context)
        with context.inbox.read() as session:
            if (
                session.scalar(select(inbox.c.newest).where(inbox.c.newest <= newest).limit(1))
                is None
            ):
                return


def _delete(context: Context, keys: list[str]) -> None:
    """Under SQLite predictions wait for each deletion, so they are small and spaced."""
    for piece, size in _pieces(context, _SIZES.where(inbox.c.newest.in_(keys)), _DELETED_BYTES):
        with context.inbox.write() as session:
            session.execute(inbox.delete().where(inbox.c.newest.in_(piece)))
        context.inbox.checkpoint(_FREED_WEIGHT * size)
        time.sleep(_REST_SECONDS * min(size / _DELETED_BYTES, 1))


def _pieces(
    context: Context, sizes: Select[str, int], full_bytes: int
) -> Iterator[tuple[list[str], int]]:
    """Yield the keys of runs of rows, each with its size."""
    with context.inbox.read() as session:
        rows = session.execute(sizes).all()
    keys, total = [], 0
    for key, size in rows:
        keys.append(key)
        if (total := total + size) >= full_bytes:
            yield keys, total
            keys, total = [], 0
    if keys:
        yield keys, total
