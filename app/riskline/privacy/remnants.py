"""Finding copies that SQLite leaves behind.

It zeroes a row that it deletes. But when it moves rows between pages, old copies can stay in the
unused middle of a page, and only a VACUUM clears those.
"""

import struct
from functools import partial
from pathlib import Path

_FILE_HEADER_BYTES = 100
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # By the kind of b-tree page, from SQLite's format.


def have_remnants(files: list[str], text: str) -> list[bool]:
    """Call this through `run_apart`: closing a file drops all of a process's locks on it."""
    return [_has_remnant(file, text.encode()) for file in files]


def _has_remnant(file: str, wanted: bytes) -> bool:
    with Path(file).open("rb") as stored:
        size = int.from_bytes(stored.read(_FILE_HEADER_BYTES)[16:18])
        stored.seek(size)  # The first page holds only the schema.
        pages = iter(partial(stored.read, size), b"")
        return any(wanted in page and wanted in _unused(page) for page in pages)


def _unused(page: bytes) -> bytes:
    kind, cells, content = struct.unpack_from(">B2xHH", page)
    return page[_HEADER_BYTES[kind] + 2 * cells : content] if kind in _HEADER_BYTES else b""
