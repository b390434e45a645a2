"""Stored files that no row names: a crash came between storing one and recording it."""

import io
import time
import zlib

import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.database import Base, lock, new_id, read_state, write_state

_FOLDERS = ("bundles", "datasets", "inputs", "results")
_OWNERS = "owners"
_GRACE_SECONDS = 3_600.0

log = structlog.get_logger()


def named_files(session: Session) -> set[str]:
    """Return every key in a column called `file` or `*_file`."""
    columns = [
        column
        for table in Base.metadata.tables.values()
        for column in table.columns
        if column.name.rpartition("_")[2] == "file"
    ]
    queries = (select(column).where(column.is_not(None)) for column in columns)
    return {key for query in queries for key in session.scalars(query)}


def sweep_orphans(context: Context, grace: float = _GRACE_SECONDS) -> list[str]:
    """Delete them once they are too old to be awaiting their row, and return their keys."""
    if not _is_sole_owner(context):
        log.warning("storage_has_another_owner")
        return []
    swept, latest = [], time.time() - grace
    for folder in _FOLDERS:
        old = {key for key, written in context.storage.list(folder).items() if written < latest}
        with context.database.read() as session:
            old -= named_files(session)
        if old:  # Files go by their hash, so one may just have been stored again.
            listed = context.storage.list(folder)
            swept += [key for key in old if listed.get(key, latest) < latest]
            for key in old.intersection(swept):
                context.storage.delete(key)
    if swept:
        log.info("orphans_swept", files=len(swept))
    return swept


def _is_sole_owner(context: Context) -> bool:
    """To a new or copied database, others' files look orphaned. So each one signs the storage."""
    with context.database.write() as session:
        lock(session, _OWNERS)
        if (identity := read_state(session, "identity")) is None:
            write_state(session, "identity", identity := new_id())
    url = context.database.engine.url
    mark = f"{_OWNERS}/{identity}-{zlib.crc32(f'{url.host}:{url.port}/{url.database}'.encode()):x}"
    owners = context.storage.list(_OWNERS)
    if mark not in owners:
        context.storage.put(mark, io.BytesIO())
    return owners.keys() <= {mark}
