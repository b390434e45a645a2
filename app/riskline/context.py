"""The resources of one process, passed to whatever needs them."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from riskline.database import Database
from riskline.features import import_features
from riskline.scratch import Scratch
from riskline.settings import Settings
from riskline.snapshots import Snapshots
from riskline.storage import LocalStorage, S3Storage, Storage

_Service = TypeVar("_Service")
_INBOX_CHECKPOINT_SECONDS = 0.15
"""Predictions wait for these, so they are frequent and short."""
_INBOX_PAGE_BYTES = 8_192
"""Its rows are a few kilobytes, and checkpoints and deletions cost by the page."""


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = settings.home.expanduser().resolve()
        os.umask(0o077)  # SQLite and polars create files of their own.
        self.home.mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError):  # A mounted volume may be someone else's to change.
            self.home.chmod(0o700)
        self.scratch = Scratch(self.home / "scratch")
        self.database = Database(settings.database_url or f"sqlite:///{self.home / 'registry.db'}")
        self.inbox = self.database
        if self.database.is_sqlite:  # A file of its own, so no other writer delays a prediction.
            registry = Path(self.database.engine.url.database or "")
            url = f"sqlite:///{registry.with_suffix('.inbox.db')}"
            self.inbox = Database(url, _INBOX_CHECKPOINT_SECONDS, _INBOX_PAGE_BYTES)
        self.storage: Storage = (
            S3Storage(settings.storage_url)
            if settings.storage_url
            else LocalStorage(self.home / "files")
        )
        self.snapshots = Snapshots(self.database)
        self._services: dict[Any, Any] = {}
        import_features("tables")

    def service(self, create: Callable[["Context"], _Service]) -> _Service:
        """Return this process's one instance of something built from the context."""
        if create not in self._services:
            self._services.setdefault(create, create(self))
        return cast(_Service, self._services[create])

    def close(self) -> None:
        self.scratch.close()
        self.database.close()
        self.inbox.close()
