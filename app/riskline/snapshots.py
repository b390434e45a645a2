"""Copies in memory of what requests need, so that the event loop never waits for a database."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from sqlalchemy.orm import Session

from riskline.database import Database, new_id, read_state, write_state

_Value = TypeVar("_Value")
_REVISION = "revision"


def announce_change(session: Session) -> None:
    """Have every process reload its snapshots once this transaction commits."""
    write_state(session, _REVISION, new_id())


class Snapshot(Generic[_Value]):
    def __init__(self, load: Callable[[Session], _Value], value: _Value) -> None:
        self.load = load
        self.value = value


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._snapshots: list[Snapshot[Any]] = []
        self._revision: str | None = None
        self._lock = threading.Lock()

    def watch(self, load: Callable[[Session], _Value]) -> Snapshot[_Value]:
        """Load a value now, and again after each `announce_change`."""
        with self._lock, self._database.read() as session:
            snapshot = Snapshot(load, load(session))
            self._snapshots.append(snapshot)
            return snapshot

    def refresh(self, *, force: bool = False) -> None:
        with self._lock, self._database.read() as session:
            revision = read_state(session, _REVISION)
            if force or revision != self._revision:
                for snapshot in self._snapshots:
                    snapshot.value = snapshot.load(session)
                self._revision = revision
