from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base
from riskline.predictions.tables import ORDERED_ID
from riskline.registry.tables import ModelRow


class Service(Base):
    """A model that an admin has offered to EHRs."""

    __tablename__ = "cds_services"

    model: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.name, ondelete="CASCADE"), primary_key=True
    )


class Feedback(Base):
    """What a clinician did with a card."""

    __tablename__ = "cds_feedback"

    model: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.name, ondelete="CASCADE"), primary_key=True
    )
    prediction_id: Mapped[str] = mapped_column(ORDERED_ID, primary_key=True)
    at: Mapped[datetime] = mapped_column(primary_key=True)
    outcome: Mapped[str] = mapped_column(primary_key=True)
    record_id: Mapped[str | None] = mapped_column(index=True)
    reason: Mapped[str | None]
    comment: Mapped[str | None]


class UsedToken(Base):
    """Kept until the token expires, so that no replica takes it again."""

    __tablename__ = "cds_tokens"

    digest: Mapped[bytes] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime] = mapped_column(index=True)
