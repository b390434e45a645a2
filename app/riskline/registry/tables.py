from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, now


class ModelRow(Base):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    champion: Mapped[int | None]
    former_champions: Mapped[list[Any]] = mapped_column(default=list)
    """Oldest first; a rollback takes the last."""
    aliases: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """Other names under which fields may arrive."""
    needs_approval: Mapped[bool] = mapped_column(default=False)
    suspended: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)


class Version(Base):
    """Immutable. It repeats its bundle's manifest, so that pages need not open the bundle."""

    __tablename__ = "versions"

    model: Mapped[str] = mapped_column(
        ForeignKey(ModelRow.name, ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    file: Mapped[str]
    origin: Mapped[str]
    """`starter`, `trained`, `imported`, `recalibrated` or `recut`."""
    parent: Mapped[int | None]
    """The version that it was recalibrated or recut from."""
    seen_file: Mapped[str | None]
    """Keyed hashes of the rows that it was fitted on, where those are known."""
    starter: Mapped[bool]
    """Still a shipped model, without local data behind it."""
    from_starter: Mapped[bool]
    """Its recipe is a shipped model's, even if it has since been recalibrated."""
    contains_training_rows: Mapped[bool]
    auc: Mapped[float | None]
    created_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    recipe: Mapped[dict[str, Any]]
    cuts: Mapped[dict[str, Any]]
    example: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    schema: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    report: Mapped[dict[str, Any]] = mapped_column(deferred=True)
