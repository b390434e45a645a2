"""Temporary files that do not outlive their process, however it ends.

Each process has a folder and holds a lock on it. Unlike a process id, a lock means the same in
every container that shares the volume, and after a restart.
"""

import contextlib
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import locket

from riskline.database import new_id


class Scratch:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / new_id()
        self._lock: Any = None
        self._opening = threading.Lock()

    def folder(self) -> Path:
        with self._opening:
            if self._lock is None:
                self._root.mkdir(exist_ok=True)
                lock = locket.lock_file(self._folder.with_suffix(".lock"))
                lock.acquire()
                self._lock = lock
            self._folder.mkdir(exist_ok=True)
        return self._folder

    @contextlib.contextmanager
    def __call__(self) -> Iterator[Path]:
        """Lend an empty folder."""
        with tempfile.TemporaryDirectory(dir=self.folder()) as name:
            yield Path(name)

    def clear_abandoned(self) -> None:
        for file in self._root.glob("*.lock"):
            with contextlib.suppress(locket.LockError), locket.lock_file(file, timeout=0):
                _remove(file.with_suffix(""))

    def close(self) -> None:
        if self._lock is not None:
            _remove(self._folder)
            self._lock.release()
            self._lock = None


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
