"""Clearing copies that SQLite leaves behind.

It zeroes a row that it deletes. But when it moves rows between pages, old copies can stay in the
unused middle of a page, and only a VACUUM clears those.
"""

import errno
import sqlite3
import struct
from contextlib import closing
from functools import partial
from pathlib import Path

from riskline.sqlite import LOCK_WAIT_SECONDS, configure

_FILE_HEADER_BYTES = 100
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # By the kind of b-tree page, from SQLite's format.


def vacuum_remnants(files: list[str], text: str, scratch: str) -> bool:
    """Vacuum the files that hold a copy of a text, and say whether any did.

    Call this in a process of its own: closing a file drops all of a process's locks on it, and
    SQLite's temporary folder is one for the whole process.
    """
    holding = [file for file in files if _has_remnant(file, text.encode())]
    for file in holding:
        try:
            _vacuum(file, scratch)
        except sqlite3.OperationalError as error:
            is_full = error.sqlite_errorname == "SQLITE_FULL"
            raise OSError(errno.ENOSPC if is_full else errno.EBUSY, "VACUUM failed") from error
    return bool(holding)


def _vacuum(file: str, scratch: str) -> None:
    """VACUUM copies every record, by default to the system's temporary folder."""
    with closing(sqlite3.connect(file, timeout=LOCK_WAIT_SECONDS)) as connection:
        configure(connection, None)
        quoted = scratch.replace("'", "''")
        connection.execute("PRAGMA temp_store=FILE")
        connection.execute(f"PRAGMA temp_store_directory='{quoted}'")
        connection.execute("VACUUM")


def _has_remnant(file: str, wanted: bytes) -> bool:
    with Path(file).open("rb") as stored:
        size = int.from_bytes(stored.read(_FILE_HEADER_BYTES)[16:18])
        stored.seek(size)  # The first page holds only the schema.
        pages = iter(partial(stored.read, size), b"")
        return any(wanted in page and wanted in _unused(page) for page in pages)


def _unused(page: bytes) -> bytes:
    kind, cells, content = struct.unpack_from(">B2xHH", page)
    return page[_HEADER_BYTES[kind] + 2 * cells : content] if kind in _HEADER_BYTES else b""
