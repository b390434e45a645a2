"""Deleting many rows without keeping other writers waiting."""

import time
from typing import Any

from sqlalchemy import ColumnElement, delete, select, tuple_

from riskline.context import Context
from riskline.database import Base

_PIECE_ROWS = 2_000
_PAUSE_SECONDS = 0.02  # SQLite's waiting writers poll, so they need a gap to find.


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
