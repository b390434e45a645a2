"""A backup is a zip of a manifest, every table's rows in MessagePack, and the stored files."""

import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Date, Enum, Table, func, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import SERVICE
from riskline.auth.tables import Key
from riskline.context import Context
from riskline.database import Base, Database
from riskline.errors import ConflictError, InvalidError, UnavailableError
from riskline.jobs.orphans import named_files
from riskline.predictions.indexing import hold_log
from riskline.predictions.tables import inbox
from riskline.snapshots import announce_change
from riskline_migrations import HEADS, SAME_ROWS

_MANIFEST = "manifest.json"
_ROWS_PER_PART = 1_000
_INBOX_ROWS_PER_PART = 20
_SNAPSHOTS = 10
_STORED_KEY = re.compile(r"(\w[\w.-]*/)+\w[\w.-]*")


class Manifest(msgspec.Struct):
    release: str
    revisions: dict[str, str]
    rows: dict[str, int]
    files: list[str]
    missing: list[str]
    """Files that a row names and the storage lacks."""


@dataclass(frozen=True)
class _Sessions:
    registry: Session
    inbox: Session

    def tables(self) -> list[tuple[Table, Session]]:
        return [*((one, self.registry) for one in Base.metadata.sorted_tables), (inbox, self.inbox)]


def back_up(context: Context, out: Path) -> Manifest:
    """Write the state of one moment, while servers carry on. `out` appears only once whole."""
    with context.database.write() as session:
        if not session.scalar(select(Key.id).limit(1)):
            raise ConflictError("No server has used this state: check RISKLINE_HOME.")
        audit(session, SERVICE.name, "backup.made")
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".riskline-") as folder:
        with Path(folder, "draft").open("wb") as draft:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                manifest = _fill(context, archive)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(out)
    return manifest


def _fill(context: Context, archive: zipfile.ZipFile) -> Manifest:
    copied: set[str] = set()
    missing: set[str] = set()
    for _ in range(_SNAPSHOTS):
        with _snapshot(context) as sessions:
            keys, missed_before = named_files(sessions.registry), missing
            copied |= {key for key in sorted(keys - copied) if _copy(context, key, archive)}
            # A file that has just been deleted is not named in the next snapshot; a lost one is.
            if (missing := keys - copied) <= missed_before:
                rows = {
                    one.name: _dump(one, session, archive) for one, session in sessions.tables()
                }
                manifest = Manifest(
                    version("riskline"), HEADS, rows, sorted(keys - missing), sorted(missing)
                )
                archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
                return manifest
    raise UnavailableError("Files were deleted faster than they could be copied. Try again.")


@contextmanager
def _snapshot(context: Context) -> Iterator[_Sessions]:
    """Begin both reads while no prediction moves from one stage of the log to the other."""
    with ExitStack() as stack:
        with hold_log(context):
            registry = stack.enter_context(_frozen(context.database, Base.metadata.tables["state"]))
            waiting = stack.enter_context(_frozen(context.inbox, inbox))
        yield _Sessions(registry, waiting)


@contextmanager
def _frozen(database: Database, table: Table) -> Iterator[Session]:
    with database.read() as session:
        if not database.is_sqlite:
            session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        _is_empty(session, table)  # The first read fixes the moment.
        yield session


def _is_empty(session: Session, table: Table) -> bool:
    return session.execute(select(1).select_from(table).limit(1)).first() is None


def _copy(context: Context, key: str, archive: zipfile.ZipFile) -> bool:
    with context.scratch() as scratch:
        try:
            archive.write(context.storage.path(key, scratch), f"files/{key}")
        except (UnavailableError, FileNotFoundError):
            return False
    return True


def _dump(table: Table, session: Session, archive: zipfile.ZipFile) -> int:
    size, count = _INBOX_ROWS_PER_PART if table is inbox else _ROWS_PER_PART, 0
    query = select(table).order_by(*table.primary_key).execution_options(yield_per=size)
    for rows in session.execute(query).partitions():
        part = msgspec.msgpack.encode(list(map(tuple, rows)))
        archive.writestr(f"tables/{table.name}/{count}", part)
        count += len(rows)
    return count


def restore(context: Context, file: Path) -> Manifest:
    """Fill an empty database and its storage. A failure leaves the database empty."""
    try:
        with zipfile.ZipFile(file) as archive:
            return _restore(context, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, msgspec.DecodeError) as error:
        raise InvalidError("The file is not a Riskline backup, or is damaged.") from error


def _restore(context: Context, archive: zipfile.ZipFile) -> Manifest:
    manifest = msgspec.json.decode(archive.read(_MANIFEST), type=Manifest)
    if not SAME_ROWS.issuperset(manifest.revisions.values()):
        raise ConflictError(f"Restore this backup with Riskline {manifest.release}, then upgrade.")
    with context.database.read() as registry, context.inbox.read() as waiting:
        _require_empty(_Sessions(registry, waiting))
    for key in manifest.files:
        if not _STORED_KEY.fullmatch(key):
            raise KeyError(key)
        with archive.open(f"files/{key}") as content:
            context.storage.put(key, content)
    with context.database.write() as registry, context.inbox.write() as waiting:
        _require_empty(sessions := _Sessions(registry, waiting))
        for table, session in sessions.tables():
            _load(table, manifest.rows[table.name], session, archive)
            if (
                not context.database.is_sqlite
                and (serial := table.autoincrement_column) is not None
            ):
                sequence = func.pg_get_serial_sequence(table.name, serial.name)
                session.execute(select(func.setval(sequence, func.max(serial))))
        audit(registry, SERVICE.name, "backup.restored")
        announce_change(registry)
    return manifest


def _require_empty(sessions: _Sessions) -> None:
    if not all(_is_empty(session, table) for table, session in sessions.tables()):
        raise ConflictError(
            "The database is in use, and a restore overwrites nothing: point RISKLINE_HOME or "
            "RISKLINE_DATABASE_URL at an empty one, and restore before the first start."
        )


def _load(table: Table, total: int, session: Session, archive: zipfile.ZipFile) -> None:
    # MessagePack keeps dates and enumerations as text.
    shape: Any = tuple(
        column.type.python_type | None if isinstance(column.type, Date | Enum) else Any
        for column in table.columns
    )
    names, count = table.columns.keys(), 0
    while count < total:
        part = archive.read(f"tables/{table.name}/{count}")
        rows = msgspec.msgpack.decode(part, type=list[tuple[shape]])
        session.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])
        count += len(rows)
