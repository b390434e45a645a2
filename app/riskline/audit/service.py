from typing import Any

from sqlalchemy.orm import Session

from riskline.audit.tables import AuditEntry


def audit(
    session: Session, actor: str, action: str, model: str | None = None, **details: Any
) -> None:
    """Note an action in the transaction that carries it out. Details hold no record values."""
    session.add(AuditEntry(actor=actor, action=action, model=model, details=details))
