from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from riskline.database import Base, new_id, now


class Key(Base):
    __tablename__ = "keys"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str]
    role: Mapped[str]
    models: Mapped[list[Any] | None]
    requests_per_minute: Mapped[int | None]
    digest: Mapped[bytes] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]
