"""Taking records out of the log's first stage, which may hold a long backlog."""

from collections.abc import Callable

from sqlalchemy import select

from riskline.context import Context
from riskline.predictions.entries import Entry, join_packed, may_hold, unpack_entries
from riskline.predictions.indexing import hold_log
from riskline.predictions.tables import inbox

_ROWS_AT_ONCE = 100


def rewrite_inbox(context: Context, text: str, choose: Callable[[Entry], list[int]]) -> int:
    """Erase the rows chosen from entries that hold a text, and count them.

    Rows that move on in the meantime are in the indexed table, so clear that afterwards.
    """
    with context.inbox.read() as session:
        query = select(inbox.c.newest, inbox.c.entries).execution_options(yield_per=_ROWS_AT_ONCE)
        keys = [
            key
            for key, joined in session.execute(query)
            if may_hold(joined, text) and any(map(choose, unpack_entries(joined)))
        ]
    return sum(_rewrite(context, key, choose) for key in keys)


def _rewrite(context: Context, key: str, choose: Callable[[Entry], list[int]]) -> int:
    count = 0
    with hold_log(context), context.inbox.write() as session:
        if joined := session.scalar(select(inbox.c.entries).where(inbox.c.newest == key)):
            entries = unpack_entries(joined)
            for entry in entries:
                if rows := choose(entry):
                    entry.erase(rows)
                    count += len(rows)
            packed = join_packed(entry.pack() for entry in entries)
            session.execute(inbox.update().where(inbox.c.newest == key).values(entries=packed))
    return count
