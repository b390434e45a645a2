from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, now


class Attempt(Base):
    """What became of the first request with an idempotency key."""

    __tablename__ = "idempotent_attempts"

    id: Mapped[str] = mapped_column(primary_key=True)
    """A hash of the caller, the path and the key."""
    model: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
    lease: Mapped[str]
    lease_until: Mapped[datetime | None]
    """None once the request has ended."""
    query_hash: Mapped[str]
    body_hash: Mapped[str | None]
    """None where the route did not read a body."""
    receipt: Mapped[dict[str, Any] | None]
    """The audit entry of the work, written in the work's own transaction."""
    status: Mapped[int | None]
    headers: Mapped[dict[str, Any] | None]
    answer: Mapped[str | None]
