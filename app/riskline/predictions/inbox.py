"""The log's first stage. One thread commits the entries of all waiting requests together."""

import asyncio
import contextlib
import queue
import threading
import time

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
    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiting: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self._connection: Connection | None = None
        self._used = 0.0
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def append(self, entry: Entry) -> "asyncio.Future[None]":
        """Return a future that is done once the entry is committed."""
        committed = asyncio.get_running_loop().create_future()
        self._waiting.put((entry.id, entry.pack(), committed))
        return committed

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _write(self) -> None:
        while waiting := self._waiting.get():
            group, size = [waiting], len(waiting[1])
            while size < _MAX_COMMIT_BYTES and not self._waiting.empty():
                if (waiting := self._waiting.get()) is None:
                    self._waiting.put(None)
                    break
                group.append(waiting)
                size += len(waiting[1])
            ids, packed, futures = zip(*group, strict=True)
            is_committed = self._try_commit(ids, packed)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                futures[0].get_loop().call_soon_threadsafe(_settle, futures, is_committed)
            self._context.inbox.checkpoint()
        self._disconnect()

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
