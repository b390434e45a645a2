"""The log's first stage. One thread commits the entries of all waiting requests together."""

import asyncio
import contextlib
import queue
import threading
import time
from collections import deque

import structlog
from sqlalchemy import Connection

from riskline.context import Context
from riskline.errors import UnavailableError
from riskline.predictions.entries import Entry, join_packed
from riskline.predictions.tables import inbox

_MAX_COMMIT_BYTES = 1 << 20
_TRUSTED_IDLE_SECONDS = 0.5
_INSERT = inbox.insert()

_Waiting = tuple[str, bytes, "asyncio.Future[None]"]

log = structlog.get_logger()


def _connect(context: Context) -> Connection:
    return context.inbox.engine.connect().execution_options(isolation_level="AUTOCOMMIT")


def _commit(connection: Connection, ids: tuple[str, ...], packed: tuple[bytes, ...]) -> None:
    connection.execute(
        _INSERT, {"newest": max(ids), "oldest": min(ids), "entries": join_packed(packed)}
    )


def append_now(context: Context, entry: Entry) -> None:
    """Commit one entry from code that is not on the event loop."""
    with _connect(context) as connection:
        _commit(connection, (entry.id,), (entry.pack(),))
    context.inbox.checkpoint()


class InboxWriter:
    """The loop gathers entries, and hands them over together once the last commit has ended.

    Handing each over as it came made the two threads spend half their time waking each other.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._gathered: deque[_Waiting] = deque()
        self._is_busy = False
        self._groups: queue.SimpleQueue[list[_Waiting] | None] = queue.SimpleQueue()
        self._connection: Connection | None = None
        self._used = 0.0
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def append(self, entry: Entry) -> "asyncio.Future[None]":
        """Return a future that is done once the entry is committed."""
        loop = asyncio.get_running_loop()
        committed = loop.create_future()
        self._gathered.append((entry.id, entry.pack(), committed))
        if not self._is_busy:
            self._is_busy = True
            loop.call_soon(self._hand_over)
        return committed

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
            ids, packed, futures = zip(*group, strict=True)
            is_committed = self._try_commit(ids, packed)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                futures[0].get_loop().call_soon_threadsafe(self._end, futures, is_committed)
            self._context.inbox.checkpoint()
        self._disconnect()

    def _end(self, futures: "tuple[asyncio.Future[None], ...]", is_committed: bool) -> None:
        _settle(futures, is_committed)
        self._hand_over()

    def _try_commit(self, ids: tuple[str, ...], packed: tuple[bytes, ...]) -> bool:
        try:
            if self._connection and time.monotonic() - self._used > _TRUSTED_IDLE_SECONDS:
                self._connection.close()  # The pool checks it: the server may have restarted.
                self._connection = None
            self._connection = self._connection or _connect(self._context)
            _commit(self._connection, ids, packed)
            self._used = time.monotonic()
        except Exception:
            log.exception("log_unavailable")
            self._disconnect()
            return False
        return True

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None


def _settle(futures: "tuple[asyncio.Future[None], ...]", is_committed: bool) -> None:
    for future in futures:
        if future.done():
            continue
        if is_committed:
            future.set_result(None)
        else:
            reason = "The prediction log cannot be written, and no answer leaves unlogged."
            future.set_exception(UnavailableError(f"{reason} Try again."))
