from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from riskline.auth.tables import Key
from riskline.database import Base


class ConsoleSession(Base):
    __tablename__ = "console_sessions"

    digest: Mapped[bytes] = mapped_column(primary_key=True)
    """Of the cookie's token, so that a copy of the database signs nobody in."""
    key_id: Mapped[str] = mapped_column(ForeignKey(Key.id, ondelete="CASCADE"))
    expires_at: Mapped[datetime]
