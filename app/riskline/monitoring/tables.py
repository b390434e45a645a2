from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Double, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, new_id, now
from riskline.outcomes.tables import OfModel
from riskline.registry.tables import ModelRow


class Tally(OfModel, Base):
    """What a version was sent on one day (UTC, counted from 1970)."""

    __tablename__ = "tallies"

    version: Mapped[int] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)
    predictions: Mapped[int] = mapped_column(BigInteger)
    refused: Mapped[int] = mapped_column(BigInteger)
    probability_sum: Mapped[float] = mapped_column(Double)
    refusals: Mapped[dict[str, Any]]
    """By field."""
    counts: Mapped[bytes]
    """As `Reference.count` gives them."""


class Stretch(OfModel, Base):
    """One of a version's last few runs of consecutive records."""

    __tablename__ = "stretches"

    version: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    is_batch: Mapped[bool]
    last_at: Mapped[float] = mapped_column(Double)
    records: Mapped[int] = mapped_column(BigInteger)
    counts: Mapped[bytes]


class Alert(Base):
    __tablename__ = "alerts"
    __table_args__ = (Index(None, "model", "resolved_at"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    model: Mapped[str] = mapped_column(ForeignKey(ModelRow.name, ondelete="CASCADE"))
    version: Mapped[int | None]
    """None where the alert is about the feed."""
    kind: Mapped[str]
    """`drift`, `performance` or `feed`."""
    detail: Mapped[str]
    """A sentence or two, without record values."""
    fields: Mapped[list[Any]] = mapped_column(default=list)
    raised_at: Mapped[datetime] = mapped_column(default=now)
    resolved_at: Mapped[datetime | None]
