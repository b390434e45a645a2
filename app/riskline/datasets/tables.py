from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, new_id, now


class Dataset(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str | None]
    file: Mapped[str] = mapped_column(index=True)
    rows: Mapped[int]
    columns: Mapped[list[Any]]
    notes: Mapped[list[Any]]
    models: Mapped[list[Any] | None]
    """The models that the uploader's key was limited to."""
    created_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
