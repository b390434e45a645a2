import hmac
import secrets
from typing import Any

from sqlalchemy.orm import Session

from riskline.audit.tables import AuditEntry
from riskline.database import State, read_state, upsert
from riskline.features import Hook

_MARK_KEY = "record_mark_key"

audited: Hook[[Session, AuditEntry]] = Hook()


def audit(
    session: Session, actor: str, action: str, model: str | None = None, **details: Any
) -> None:
    """Note an action in the transaction that carries it out. Details hold no record values."""
    session.add(entry := AuditEntry(actor=actor, action=action, model=model, details=details))
    audited.fire(session, entry)


def record_mark(session: Session, record_id: str) -> str:
    """Return the keyed hash that stands for a record id in the trail. It may need to write."""
    if read_state(session, _MARK_KEY) is None:
        new = upsert(session, State).values(name=_MARK_KEY, value=secrets.token_hex(32))
        session.execute(new.on_conflict_do_nothing())
    key = bytes.fromhex(read_state(session, _MARK_KEY))
    return hmac.digest(key, record_id.encode(), "sha256")[:16].hex()
