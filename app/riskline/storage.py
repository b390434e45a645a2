"""Where datasets, bundles and batch files are kept: a folder, or an S3-compatible bucket."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, Protocol

from riskline.database import new_id
from riskline.errors import UnavailableError

_CHUNK_BYTES = 1 << 20


class Storage(Protocol):
    """Files by key, such as `bundles/HASH`. A file is there whole or not at all.

    An outage raises `OSError`, and a missing file `UnavailableError`.
    """

    def put(self, key: str, content: IO[bytes]) -> None: ...

    def chunks(self, key: str) -> Iterator[bytes]: ...

    def path(self, key: str, scratch: Path) -> Path:
        """Return a local file with the content, fetched into `scratch` if need be."""

    def delete(self, key: str) -> None:
        """Remove a file, if it is there."""

    def list(self, folder: str = "") -> dict[str, float]:
        """Return the keys in a folder, each with its time of writing in seconds since 1970."""


def open_steady(path: Path) -> IO[bytes]:
    """Open a file that reaches the disk as it is written.

    Flushed all at once, a large file would hold up the log's commits, and so every prediction.
    """

    def open_synchronous(name: str, flags: int) -> int:
        return os.open(name, flags | getattr(os, "O_DSYNC", 0), 0o600)

    return open(path, "wb", _CHUNK_BYTES, opener=open_synchronous)


def _missing(key: str) -> UnavailableError:
    return UnavailableError(f"The stored file {key} is missing.")


class LocalStorage:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, content: IO[bytes]) -> None:
        target = self._root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"{new_id()}.partial")
        try:
            with open_steady(partial) as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
            _keep_names(target.parent)
        finally:
            partial.unlink(missing_ok=True)

    def chunks(self, key: str) -> Iterator[bytes]:
        with self._existing(key).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    def path(self, key: str, scratch: Path) -> Path:
        return self._existing(key)

    def delete(self, key: str) -> None:
        self._require_root()
        (self._root / key).unlink(missing_ok=True)

    def list(self, folder: str = "") -> dict[str, float]:
        found = {}
        for path in (self._root / folder).rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file():
                    found[path.relative_to(self._root).as_posix()] = path.stat().st_mtime
        return found

    def _existing(self, key: str) -> Path:
        if not (path := self._root / key).is_file():
            self._require_root()
            raise _missing(key)
        return path

    def _require_root(self) -> None:
        if not self._root.is_dir():  # A volume that is not mounted is an outage.
            raise FileNotFoundError(errno.ENOENT, "The storage folder is missing")


def _keep_names(folder: Path) -> None:
    """Without this a power cut could keep a row and lose the name of its file."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class BucketError(OSError):
    """The bucket cannot be used. The message holds an address and a key, and never content."""


class S3Storage:
    """The endpoint, region and credentials come from the usual `AWS_*` variables."""

    def __init__(self, url: str) -> None:
        from obstore.store import S3Store

        with _translated():
            self._store = S3Store.from_url(
                url,
                # The defaults would hold a request for minutes, and cut off a long download.
                client_options={"timeout": "1h", "read_timeout": "30s", "allow_http": True},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )

    def put(self, key: str, content: IO[bytes]) -> None:
        with _translated():
            self._store.put(key, content, max_concurrency=4)

    def chunks(self, key: str) -> Iterator[bytes]:
        with _translated():
            try:
                found = self._store.get(key)
            except FileNotFoundError:
                self._require_bucket(key)
                raise _missing(key) from None
            yield from map(bytes, found.stream(_CHUNK_BYTES))

    def path(self, key: str, scratch: Path) -> Path:
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
            file.writelines(self.chunks(key))
        return Path(file.name)

    def delete(self, key: str) -> None:
        with _translated():
            try:
                self._store.delete(key)
            except FileNotFoundError:
                self._require_bucket(key)

    def list(self, folder: str = "") -> dict[str, float]:
        with _translated():
            pages = self._store.list(folder or None, chunk_size=1_000)
            return {one["path"]: one["last_modified"].timestamp() for page in pages for one in page}

    def _require_bucket(self, key: str) -> None:
        """A missing bucket answers as a missing file does, except to a listing."""
        self.list(key)


@contextmanager
def _translated() -> Iterator[None]:
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        raise BucketError(str(error).partition("\n")[0]) from None
