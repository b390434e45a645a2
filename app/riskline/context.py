"""The resources of one process, passed to whatever needs them."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from riskline.database import Database
from riskline.features import import_features
from riskline.settings import Settings
from riskline.snapshots import Snapshots
from riskline.storage import LocalStorage, Storage

_Service = TypeVar("_Service")


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = settings.home.expanduser().resolve()
        os.umask(0o077)  # SQLite and polars create files of their own.
        (self.home / "scratch").mkdir(parents=True, exist_ok=True)
        self.database = Database(settings.database_url or f"sqlite:///{self.home / 'registry.db'}")
        self.inbox = self.database
        if self.database.is_sqlite:  # A file of its own, so no other writer delays a prediction.
            registry = Path(self.database.engine.url.database or "")
            self.inbox = Database(f"sqlite:///{registry.with_suffix('.inbox.db')}")
        self.storage: Storage = LocalStorage(self.home / "files")
        self.snapshots = Snapshots(self.database)
        self._services: dict[Any, Any] = {}
        import_features("tables")
        import_features("hooks")

    def service(self, create: Callable[["Context"], _Service]) -> _Service:
        """Return this process's one instance of something built from the context."""
        if create not in self._services:
            self._services.setdefault(create, create(self))
        return cast(_Service, self._services[create])

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Lend a folder, named after this process so that it can be cleared after a crash."""
        with tempfile.TemporaryDirectory(
            dir=self.home / "scratch", prefix=f"{os.getpid()}-"
        ) as name:
            yield Path(name)

    def close(self) -> None:
        self.database.engine.dispose()
        self.inbox.engine.dispose()
