from datetime import datetime
from typing import Any

from sqlalchemy import Double, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, new_id, now
from riskline.predictions.tables import ORDERED_ID, Prediction
from riskline.registry.tables import ModelRow


def _of_model(*, primary_key: bool = False) -> Mapped[str]:
    return mapped_column(ForeignKey(ModelRow.name, ondelete="CASCADE"), primary_key=primary_key)


class Schedule(Base):
    __tablename__ = "schedules"

    model: Mapped[str] = _of_model(primary_key=True)
    policy: Mapped[dict[str, Any]]
    models: Mapped[list[Any] | None]
    """The models that its author's key was limited to, which limits the datasets that it sees."""
    next_run: Mapped[datetime | None]
    alerts_due: Mapped[datetime | None]
    """When to look for an open alert that calls for retraining."""
    revision: Mapped[str] = mapped_column(default=new_id)
    """Changes with the row, so that of several workers only one acts on what they all read."""
    last: Mapped[dict[str, Any] | None]


class Shadow(Base):
    """It stays when it is stopped, since outcomes come later."""

    __tablename__ = "shadows"

    model: Mapped[str] = _of_model(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    started_at: Mapped[datetime] = mapped_column(default=now)
    stopped_at: Mapped[datetime | None]


class ShadowBacklog(Base):
    """A range of predictions that has been indexed and awaits its shadow scores."""

    __tablename__ = "shadow_backlog"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    first: Mapped[str] = mapped_column(ORDERED_ID, index=True)
    last: Mapped[str] = mapped_column(ORDERED_ID)
    model: Mapped[str] = _of_model()
    served_by: Mapped[int]
    version: Mapped[int]


class ShadowScore(Base):
    """It goes with its prediction, whether by erasure, retention or the deletion of the model."""

    __tablename__ = "shadow_scores"
    __table_args__ = (Index(None, "model", "version"), {"sqlite_with_rowid": False})

    prediction_id: Mapped[str] = mapped_column(
        ORDERED_ID, ForeignKey(Prediction.id, ondelete="CASCADE"), primary_key=True
    )
    version: Mapped[int] = mapped_column(primary_key=True)
    model: Mapped[str]
    probability: Mapped[float | None] = mapped_column(Double)
    """None where the shadow refuses the record."""
    served: Mapped[float | None] = mapped_column(Double)
