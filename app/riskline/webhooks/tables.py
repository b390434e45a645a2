from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Double, ForeignKey, Index, and_, or_
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, new_id, now
from riskline.predictions.tables import ORDERED_ID
from riskline.registry.tables import ModelRow


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Webhook(Base):
    __tablename__ = "webhooks"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    url: Mapped[str]
    events: Mapped[list[Any]]
    model: Mapped[str | None] = mapped_column(ForeignKey(ModelRow.name, ondelete="CASCADE"))
    """None for all models."""
    description: Mapped[str] = mapped_column(default="")
    enabled: Mapped[bool] = mapped_column(default=True)
    secret: Mapped[str]
    former_secret: Mapped[str | None]
    former_secret_until: Mapped[datetime | None]
    paused_until: Mapped[datetime | None]
    """The receiver was down or busy, so none of its deliveries is tried before this."""
    created_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)

    @classmethod
    def is_open(cls) -> ColumnElement[bool]:
        return and_(cls.enabled, or_(cls.paused_until.is_(None), cls.paused_until <= now()))

    def secrets(self) -> list[str]:
        if self.former_secret and self.former_secret_until and self.former_secret_until > now():
            return [self.secret, self.former_secret]
        return [self.secret]


class Delivery(Base):
    __tablename__ = "webhook_deliveries"
    __table_args__ = (Index(None, "webhook", "due_at"), Index(None, "webhook", "created_at"))

    id: Mapped[str] = mapped_column(primary_key=True)
    webhook: Mapped[str] = mapped_column(ForeignKey(Webhook.id, ondelete="CASCADE"))
    model: Mapped[str | None] = mapped_column(ForeignKey(ModelRow.name, ondelete="CASCADE"))
    type: Mapped[str]
    data: Mapped[dict[str, Any]]
    state: Mapped[str] = mapped_column(default=DeliveryState.PENDING)
    due_at: Mapped[datetime | None] = mapped_column(default=now)
    """None once it has ended. During an attempt, when another worker may take over."""
    lease: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    attempted_at: Mapped[datetime | None]
    status: Mapped[int | None]
    error: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Mention(Base):
    """A record in a delivery. It is kept out of `data` so that erasure can find it."""

    __tablename__ = "webhook_mentions"
    __table_args__ = ({"sqlite_with_rowid": False},)

    delivery: Mapped[str] = mapped_column(
        ForeignKey(Delivery.id, ondelete="CASCADE"), primary_key=True
    )
    prediction_id: Mapped[str] = mapped_column(ORDERED_ID, primary_key=True)
    record_id: Mapped[str | None] = mapped_column(index=True)
    probability: Mapped[float] = mapped_column(Double)


class HighRecord(Base):
    """A record whose latest prediction is in the high band. Kept only while someone listens."""

    __tablename__ = "webhook_high_records"
    __table_args__ = ({"sqlite_with_rowid": False},)

    model: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.name, ondelete="CASCADE"), primary_key=True
    )
    record_id: Mapped[str] = mapped_column(primary_key=True)
    prediction_id: Mapped[str] = mapped_column(ORDERED_ID)
