from typing import Any

from sqlalchemy import Column, Double, Index, LargeBinary, MetaData, String, Table, TypeDecorator
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base


class _OrderedId(TypeDecorator[str]):
    """Sorts by its bytes. In Danish and Norwegian, aa would come after z."""

    impl = String().with_variant(String(collation="C"), "postgresql")
    cache_ok = True

    def coerce_compared_value(self, op: Any, value: Any) -> String:
        return String()  # A parameter with a collation is a syntax error in BETWEEN.


ORDERED_ID = _OrderedId()

inbox_metadata = MetaData(naming_convention=Base.metadata.naming_convention)

inbox = Table(
    "inbox",
    inbox_metadata,
    Column("newest", ORDERED_ID, primary_key=True),
    Column("oldest", ORDERED_ID, nullable=False),
    Column("entries", LargeBinary, nullable=False),
)
"""A row for each commit: packed entries, and the range of their ids."""


class Prediction(Base):
    """One record as it was scored or refused. Ids sort by time."""

    __tablename__ = "predictions"
    __table_args__ = (
        Index(None, "model", "id"),
        Index(None, "model", "record_id"),
        {"sqlite_with_rowid": False},
    )

    id: Mapped[str] = mapped_column(ORDERED_ID, primary_key=True)
    model: Mapped[str]
    version: Mapped[int]
    record_id: Mapped[str | None]
    at: Mapped[float] = mapped_column(Double)
    """Seconds since 1970."""
    probability: Mapped[float | None] = mapped_column(Double)
    """None for a refused record."""
    key: Mapped[str]
    source: Mapped[str]
    as_of: Mapped[float] = mapped_column(Double)
    given: Mapped[bytes]
    """The row of `Encoded.given`."""
    flags: Mapped[bytes | None]
    """The row of `Encoded.flags`, unless all are clean."""
    texts: Mapped[bytes | None]
    """As JSON by column number, the values that no number can stand for."""
