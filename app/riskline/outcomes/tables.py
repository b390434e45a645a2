"""Times are seconds since 1970, as in the log. A subject is a record's id, or else the id of its
one prediction."""

from sqlalchemy import BigInteger, Double, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base
from riskline.predictions.tables import ORDERED_ID
from riskline.registry.tables import ModelRow


class OfModel:
    model: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.name, ondelete="CASCADE"), primary_key=True, sort_order=-1
    )


class Feed(OfModel, Base):
    """A model's rules for outcomes, and how far they have come."""

    __tablename__ = "outcome_feeds"

    horizon: Mapped[float | None] = mapped_column(Double)
    """In days, as is `overdue_after`."""
    overdue_after: Mapped[float] = mapped_column(Double, default=45.0)
    complete_from: Mapped[float | None] = mapped_column(Double)
    complete_through: Mapped[float | None] = mapped_column(Double)
    received_at: Mapped[float | None] = mapped_column(Double)
    covers_anonymous: Mapped[bool] = mapped_column(default=False)
    """It has reported on a prediction without a record id, so its silence speaks of those too."""
    restarted_at: Mapped[float] = mapped_column(Double, default=0.0)
    """When the rules last changed."""
    swept_to: Mapped[str | None] = mapped_column(ORDERED_ID, default="")
    """Predictions up to this id are labelled. None while older rules' labels are being cleared."""
    revision: Mapped[int] = mapped_column(BigInteger, default=0)
    """Goes up whenever a label changes."""


class Outcome(OfModel, Base):
    """An outcome as it was reported."""

    __tablename__ = "outcomes"
    __table_args__ = ({"sqlite_with_rowid": False},)

    subject: Mapped[str] = mapped_column(primary_key=True)
    anchor: Mapped[float] = mapped_column(Double, primary_key=True)
    """The time of the prediction that it is about, or else its own."""
    event: Mapped[bool]
    occurred_at: Mapped[float | None] = mapped_column(Double)
    received_at: Mapped[float] = mapped_column(Double)


class Label(OfModel, Base):
    """A prediction that counts, with its outcome. It follows from the log and the outcomes."""

    __tablename__ = "labels"
    __table_args__ = (
        # Unless it holds every column that is read, SQLite prefers to scan the model's labels.
        Index("ix_labels_subject", "model", "subject", "at", "last_at", "event"),
        {"sqlite_with_rowid": False},
    )

    version: Mapped[int] = mapped_column(primary_key=True)
    tier: Mapped[int] = mapped_column(primary_key=True)
    """One label in 2**n has tier n or above, so a random sample is a range of the key."""
    prediction_id: Mapped[str] = mapped_column(ORDERED_ID, primary_key=True)
    subject: Mapped[str]
    subject_hash: Mapped[int] = mapped_column(BigInteger)
    at: Mapped[float] = mapped_column(Double)
    last_at: Mapped[float] = mapped_column(Double)
    """The time of the last prediction known to belong to the same case."""
    probability: Mapped[float] = mapped_column(Double)
    event: Mapped[int]
    subgroups: Mapped[bytes]
    """The values of its version's subgroup fields."""


class LabelCount(OfModel, Base):
    __tablename__ = "label_counts"

    version: Mapped[int] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)
    labels: Mapped[int] = mapped_column(BigInteger)
    events: Mapped[int] = mapped_column(BigInteger)
