"""Where datasets, bundles and batch files are kept."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Protocol

from riskline.errors import UnavailableError


class Storage(Protocol):
    """Files by key, such as `bundles/HASH`. A file is there whole or not at all."""

    def put(self, key: str, content: IO[bytes]) -> None: ...

    def chunks(self, key: str) -> Iterator[bytes]: ...

    def path(self, key: str, scratch: Path) -> Path:
        """Return a local file with the content, fetched into `scratch` if need be."""

    def delete(self, key: str) -> None:
        """Remove a file, if it is there."""


class LocalStorage:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, content: IO[bytes]) -> None:
        target = self._root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(dir=target.parent, suffix=".partial")
        try:
            with os.fdopen(descriptor, "wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(descriptor)
            Path(partial).replace(target)
        finally:
            Path(partial).unlink(missing_ok=True)

    def chunks(self, key: str) -> Iterator[bytes]:
        with self._existing(key).open("rb") as file:
            while chunk := file.read(1 << 20):
                yield chunk

    def path(self, key: str, scratch: Path) -> Path:
        return self._existing(key)

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def _existing(self, key: str) -> Path:
        if not (path := self._root / key).is_file():
            raise UnavailableError(f"The stored file {key} is missing.")
        return path
