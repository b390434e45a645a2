from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, now


class AuditEntry(Base):
    __tablename__ = "audit_entries"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    actor: Mapped[str]
    action: Mapped[str]
    model: Mapped[str | None] = mapped_column(index=True)
    details: Mapped[dict[str, Any]]
