"""What SQLite needs in order to be durable, private and shared between processes."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import NoneType
from typing import Any

from sqlalchemy import Connection

LOCK_WAIT_SECONDS = 20
PAGE_BYTES = 4_096

_CHECKPOINT_BYTES = 2 << 20
"""Writers wait for a checkpoint, so none may have much to move."""
_KEPT_WAL_BYTES = 64 << 20
"""A long read under load grows the WAL, which would otherwise keep its size."""
_POLL_SECONDS = 0.0003
_PRAGMAS = (
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=ON",
    "wal_autocheckpoint=0",
    f"journal_size_limit={_KEPT_WAL_BYTES}",
    "temp_store=MEMORY",  # Or a large sort would put records outside the home folder.
)

# For a type without an adapter the driver first looks for one, which costs a microsecond a value.
for _plain in (bytes, NoneType):
    sqlite3.register_adapter(_plain, lambda value: value)


def configure(connection: Any, _record: Any, page_bytes: int = PAGE_BYTES) -> None:
    """Only a new file takes the page size."""
    connection.isolation_level = None  # The driver would begin late, and never for a read.
    for pragma in (f"page_size={page_bytes}", *_PRAGMAS):
        connection.execute(f"PRAGMA {pragma}")
    # Of processes that switch a new file to WAL at once, all but one fail unwaiting.
    retry_while_locked(connection.execute, "PRAGMA journal_mode=WAL")


def begin(connection: Connection) -> None:
    # A transaction that reads and then writes fails at once if another wrote in between.
    if statement := connection.get_execution_options().get("sqlite_begin"):
        connection.exec_driver_sql(statement)


def retry_while_locked(execute: Callable[..., object], *arguments: object) -> None:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            execute(*arguments)
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(_POLL_SECONDS)


class Checkpoints:
    """Moves the WAL into the database file.

    Before 3.51.3, SQLite's own checkpoints can race another connection's write and lose commits
    (the WAL-reset bug). These run under the write lock, so no write can race them.
    """

    def __init__(self, file: Path, seconds: float) -> None:
        self._file, self._seconds = file, seconds
        self._last, self._written = time.monotonic(), 0
        self._connections: list[sqlite3.Connection] = []
        self._running = threading.Lock()

    def run_if_due(self, written: int) -> None:
        self._written += written
        if self._written < _CHECKPOINT_BYTES and self._is_recent():
            return
        # Where another writer has the lock, or the disk is full, a later commit tries again.
        with self._running, suppress(sqlite3.Error):
            self._connections = self._connections or [self._connect(), self._connect()]
            holder, mover = self._connections
            with holder:
                holder.execute("BEGIN IMMEDIATE")
                mover.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            self._last, self._written = time.monotonic(), 0

    def close(self) -> None:
        with self._running:
            while self._connections:
                self._connections.pop().close()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._file, timeout=0, check_same_thread=False)

    def _is_recent(self) -> bool:
        if time.monotonic() - self._last < self._seconds:
            return True
        # If another process has just done it, a worker at low priority need not hold the lock.
        with suppress(OSError):
            return 0 < time.time() - self._file.stat().st_mtime < self._seconds
        return False
