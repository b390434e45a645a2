"""The right to carry out a request. Work commits only while its claim still holds."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, delete, or_, update
from sqlalchemy.orm import Session

from riskline.audit.tables import AuditEntry
from riskline.context import Context
from riskline.database import new_id, now, upsert
from riskline.errors import ConflictError
from riskline.idempotency.fingerprints import Fingerprint
from riskline.idempotency.tables import Attempt

LIFETIME = timedelta(hours=24)

current_claim: ContextVar["Claim | None"] = ContextVar("current_claim", default=None)


def still_running() -> ConflictError:
    return ConflictError("A request with this Idempotency-Key is still running. Try again soon.")


@dataclass
class Claim:
    context: Context
    id: str
    model: str | None
    fingerprint: Fingerprint
    lease: str = field(default_factory=new_id)

    def take(self) -> Attempt | None:
        """Claim the key, or else return the attempt that has it."""
        has_nothing = and_(Attempt.receipt.is_(None), Attempt.answer.is_(None))
        is_over = or_(Attempt.lease_until.is_(None), Attempt.lease_until < now())
        is_free = or_(Attempt.created_at < now() - LIFETIME, and_(has_nothing, is_over))
        values = {"id": self.id, "model": self.model, "query_hash": self.fingerprint.query}
        with self.context.database.write() as session:
            session.execute(delete(Attempt).where(Attempt.id == self.id, is_free))
            new = upsert(session, Attempt).values(**values, lease=self.lease, **self._extended())
            # Changing nothing still returns the row, and so no other request can come between.
            either = new.on_conflict_do_update(index_elements=["id"], set_={"id": self.id})
            attempt = session.scalars(either.returning(Attempt)).one()
        return None if attempt.lease == self.lease else attempt

    def renew(self) -> None:
        with self.context.database.write() as session:
            running = update(Attempt).where(self._is_mine(), Attempt.lease_until.is_not(None))
            session.execute(running.values(**self._extended()))

    def note_work(self, session: Session, entry: AuditEntry) -> None:
        """Raising here undoes the work, which a repeat has taken over."""
        receipt = {"action": entry.action, "model": entry.model, **entry.details}
        values = {"receipt": receipt, "body_hash": self.fingerprint.body}
        mine = update(Attempt).where(self._is_mine()).values(**values)
        if session.scalar(mine.returning(Attempt.id)) is None:
            raise still_running()

    def end(self, answer: dict[str, Any]) -> None:
        with self.context.database.write() as session:
            values = {"lease_until": None, "body_hash": self.fingerprint.body, **answer}
            session.execute(update(Attempt).where(self._is_mine()).values(**values))

    def _is_mine(self) -> ColumnElement[bool]:
        return and_(Attempt.id == self.id, Attempt.lease == self.lease)

    def _extended(self) -> dict[str, Any]:
        return {"lease_until": now() + timedelta(seconds=self.context.settings.job_lease_seconds)}
