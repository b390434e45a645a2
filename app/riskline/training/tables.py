from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, now
from riskline.registry.tables import ModelRow


class Validation(Base):
    """A version's report on other rows. It has the id of the job that made it."""

    __tablename__ = "validations"

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(ForeignKey(ModelRow.name, ondelete="CASCADE"), index=True)
    version: Mapped[int]
    source: Mapped[dict[str, Any]]
    rows: Mapped[int]
    seen_rows: Mapped[int | None]
    auc: Mapped[float | None]
    created_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    report: Mapped[dict[str, Any]] = mapped_column(deferred=True)
