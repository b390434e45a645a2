"""One way to talk to SQLite and to Postgres."""

import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar

import msgspec
from sqlalchemy import (
    JSON,
    URL,
    Connection,
    DateTime,
    Dialect,
    MetaData,
    TypeDecorator,
    create_engine,
    event,
    func,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from riskline.sqlite import LOCK_WAIT_SECONDS, PAGE_BYTES, Checkpoints, begin, configure

OUTAGES = (OperationalError, InterfaceError, PoolTimeoutError)
"""What a database raises when it is down, full or overloaded."""

# A server that vanishes without closing its connections is noticed in seconds, not hours.
_POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
_ROWS_IN_A_STATEMENT = 50
_KNOWN_STATEMENTS = 64
_LARGE_CACHE_KILOBYTES = 32_000
_NAMING = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    "pk": "pk_%(table_name)s",
}

_Row = tuple[Any, ...]


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    return secrets.token_hex(12)


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite drops time zones, so both engines store UTC without one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None or value.tzinfo is None:
            return value
        return value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(naming_convention=_NAMING)
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: UtcDateTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


class State(Base):
    """Named values that all processes share."""

    __tablename__ = "state"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[Any] = mapped_column(JSON)


def read_state(session: Session, name: str) -> Any:
    return session.scalar(select(State.value).where(State.name == name))


def write_state(session: Session, name: str, value: Any) -> None:
    statement = upsert(session, State).values(name=name, value=value)
    session.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"value": value}))


def upsert(session: Session, table: Any) -> postgresql.Insert | sqlite.Insert:
    """Start an INSERT that can say what to do on conflict."""
    return sqlite.insert(table) if _is_sqlite(session) else postgresql.insert(table)


@contextmanager
def large_cache(session: Session) -> Iterator[None]:
    """Let SQLite keep the pages of a large write, which it would otherwise write many times."""
    if not _is_sqlite(session):
        yield
        return
    execute = session.connection().exec_driver_sql
    usual = execute("PRAGMA cache_size").scalar()
    execute(f"PRAGMA cache_size=-{_LARGE_CACHE_KILOBYTES}")
    yield
    execute(f"PRAGMA cache_size={usual}")


def insert_many(session: Session, entity: type[Base], rows: Iterable[_Row]) -> None:
    """Insert rows of all columns, in their order, at the driver's own speed."""
    connection, table = session.connection(), entity.__table__
    cursor: Any = connection.connection.cursor()
    with driver_errors(connection.dialect), closing(cursor):
        insert = _insert_in_groups if _is_sqlite(session) else _copy_in
        insert(cursor, connection.dialect, table, iter(rows))


def _insert_in_groups(cursor: Any, dialect: Dialect, table: Any, rows: Iterator[_Row]) -> None:
    while group := list(islice(rows, _ROWS_IN_A_STATEMENT)):
        # The transaction ends with any fault, so the statement needs no journal of its own.
        statement = insert_statement(dialect, table, len(group), "INSERT OR FAIL")
        cursor.execute(statement, list(chain.from_iterable(group)))


def _copy_in(cursor: Any, dialect: Dialect, table: Any, rows: Iterator[_Row]) -> None:
    cursor.execute(f"SELECT * FROM {table.name} LIMIT 0")
    types = {column.name: column.type_code for column in cursor.description}
    with cursor.copy(f"COPY {_with_columns(dialect, table)} FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types([types[column.name] for column in table.columns])
        for row in rows:
            copy.write_row(row)


@lru_cache(_KNOWN_STATEMENTS)
def insert_statement(dialect: Dialect, table: Any, rows: int = 1, verb: str = "INSERT") -> str:
    """Write an INSERT of all columns, in their order, for the driver."""
    marks = ", ".join(["?" if dialect.name == "sqlite" else "%s"] * len(table.columns))
    return f"{verb} INTO {_with_columns(dialect, table)} VALUES {', '.join([f'({marks})'] * rows)}"


def _with_columns(dialect: Dialect, table: Any) -> str:
    names = ", ".join(dialect.identifier_preparer.quote(column.name) for column in table.columns)
    return f"{table.name} ({names})"


@contextmanager
def driver_errors(dialect: Dialect) -> Iterator[None]:
    """Raise a driver's errors as SQLAlchemy would have."""
    try:
        yield
    except dialect.loaded_dbapi.Error as error:
        raise DBAPIError.instance(None, None, error, dialect.loaded_dbapi.Error) from error


def lock(session: Session, name: str) -> None:
    """Hold a named lock until a write transaction ends. In SQLite it already has the only one."""
    if not _is_sqlite(session):
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


def _is_sqlite(session: Session) -> bool:
    return session.get_bind().dialect.name == "sqlite"


class Database:
    def __init__(
        self, url: str | URL, checkpoint_seconds: float = 4.0, page_bytes: int = PAGE_BYTES
    ) -> None:
        url = make_url(url)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        self.engine = create_engine(
            url,
            connect_args={"timeout": LOCK_WAIT_SECONDS} if self.is_sqlite else _POSTGRES_OPTIONS,
            hide_parameters=True,  # Errors reach the log, and parameters hold record values.
            pool_pre_ping=not self.is_sqlite,
            max_overflow=20,
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", partial(configure, page_bytes=page_bytes))
            event.listen(self.engine, "begin", begin)
            self._checkpoints = Checkpoints(Path(url.database or ""), checkpoint_seconds)
        writer = self.engine.execution_options(sqlite_begin="BEGIN IMMEDIATE")
        if not self.is_sqlite:
            event.listen(writer, "begin", _begin_postgres_write)
        reader = self.engine.execution_options(sqlite_begin="BEGIN")
        self._writes = sessionmaker(writer, expire_on_commit=False)
        self._reads = sessionmaker(reader, expire_on_commit=False)

    def read(self) -> Session:
        return self._reads()

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Begin a transaction that commits on leaving. Keep it short: SQLite has one writer."""
        with self._writes.begin() as session:
            yield session
        self.checkpoint()

    def close(self) -> None:
        self.engine.dispose()
        if self.is_sqlite:
            self._checkpoints.close()

    def checkpoint(self, written: int = 0) -> None:
        """Call this after a commit, with its size in bytes if it may be large."""
        if self.is_sqlite:
            self._checkpoints.run_if_due(written)


def _begin_postgres_write(connection: Connection) -> None:
    # A frozen process must not keep its locks from all the others for ever.
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
