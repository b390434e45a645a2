"""The log's first stage. One thread commits the entries of all waiting requests together."""

import asyncio
import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import structlog
from sqlalchemy import Connection

from riskline.context import Context
from riskline.database import driver_errors, insert_statement
from riskline.errors import UnavailableError
from riskline.predictions.entries import Entry, join_packed
from riskline.predictions.tables import inbox
from riskline.sqlite import retry_while_locked

_MAX_COMMIT_BYTES = 1 << 20
_TRUSTED_IDLE_SECONDS = 0.5

log = structlog.get_logger()


class Commit(NamedTuple):
    begun: asyncio.Future[None]
    """From here on the writer waits for the disk, and work on the loop no longer delays it."""
    ended: asyncio.Future[None]


_Futures = Sequence[asyncio.Future[None]]
_Waiting = tuple[str, bytes, Commit]


def _row(ids: tuple[str, ...], packed: tuple[bytes, ...]) -> tuple[str, str, bytes]:
    return max(ids), min(ids), join_packed(packed)


def _connect(context: Context) -> Connection:
    return context.inbox.engine.connect().execution_options(isolation_level="AUTOCOMMIT")


def append_now(context: Context, entry: Entry) -> None:
    """Commit one entry from code that is not on the event loop."""
    packed = entry.pack()
    with _connect(context) as connection:
        connection.execute(inbox.insert().values(_row((entry.id,), (packed,))))
    context.inbox.checkpoint(len(packed))


class InboxWriter:
    """The loop gathers entries, and hands them over together once the last commit has ended.

    Handing each over as it came made the two threads spend half their time waking each other.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._gathered: deque[_Waiting] = deque()
        self._is_busy = False
        self._latest: Commit | None = None
        self._groups: queue.SimpleQueue[list[_Waiting] | None] = queue.SimpleQueue()
        self._connection: Connection | None = None
        self._insert = insert_statement(context.inbox.engine.dialect, inbox)
        self._used = 0.0
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def append(self, entry: Entry) -> Commit:
        loop = asyncio.get_running_loop()
        commit = Commit(loop.create_future(), loop.create_future())
        self._gathered.append((entry.id, entry.pack(), commit))
        self._latest = commit
        if not self._is_busy:
            self._is_busy = True
            loop.call_soon(self._hand_over)
        return commit

    def last_under_way(self) -> Commit | None:
        """Return the commit under way, unless entries already wait for another."""
        return self._latest if self._is_busy and not self._gathered else None

    def close(self) -> None:
        self._groups.put(None)
        self._thread.join()

    def _hand_over(self) -> None:
        group, size = [], 0
        while self._gathered and size < _MAX_COMMIT_BYTES:
            group.append(self._gathered.popleft())
            size += len(group[-1][1])
        self._is_busy = bool(group)
        if group:
            self._groups.put(group)

    def _write(self) -> None:
        while group := self._groups.get():
            ids, packed, commits = zip(*group, strict=True)
            begun, ended = zip(*commits, strict=True)
            _tell_loop(_settle, begun, True)
            _tell_loop(self._end, ended, self._try_commit(ids, packed))
            self._context.inbox.checkpoint(sum(map(len, packed)))
        self._disconnect()

    def _end(self, futures: _Futures, is_committed: bool) -> None:
        _settle(futures, is_committed)
        self._hand_over()

    def _try_commit(self, ids: tuple[str, ...], packed: tuple[bytes, ...]) -> bool:
        try:
            # Straight to the driver: the event loop stands still while this thread runs Python.
            connection = self._connected()
            with driver_errors(connection.dialect):
                execute = connection.connection.cursor().execute
                retry_while_locked(execute, self._insert, _row(ids, packed))
            self._used = time.monotonic()
        except Exception:
            log.exception("log_unavailable")
            self._disconnect()
            return False
        return True

    def _connected(self) -> Connection:
        is_sqlite, idle = self._context.inbox.is_sqlite, time.monotonic() - self._used
        if self._connection and not is_sqlite and idle > _TRUSTED_IDLE_SECONDS:
            self._connection.close()  # The pool checks it: the server may have restarted.
            self._connection = None
        if self._connection is None:
            self._connection = _connect(self._context)
            if is_sqlite:  # Its own waits grow so fast that a lock of 4 ms would cost 8.
                self._connection.exec_driver_sql("PRAGMA busy_timeout=0")
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None


def _tell_loop(call: Callable[[_Futures, bool], None], futures: _Futures, is_well: bool) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed.
        futures[0].get_loop().call_soon_threadsafe(call, futures, is_well)


def _settle(futures: _Futures, is_committed: bool) -> None:
    for future in futures:
        if future.done():
            continue
        if is_committed:
            future.set_result(None)
        else:
            reason = "The prediction log cannot be written, and no answer leaves unlogged."
            future.set_exception(UnavailableError(f"{reason} Try again."))
