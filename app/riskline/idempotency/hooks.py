import msgspec
from sqlalchemy import update
from sqlalchemy.orm import Session

from riskline.audit.service import audited
from riskline.audit.tables import AuditEntry
from riskline.chores import chore
from riskline.context import Context
from riskline.database import now
from riskline.idempotency.claims import LIFETIME, current_claim
from riskline.idempotency.service import answer_once
from riskline.idempotency.tables import Attempt
from riskline.privacy.deletion import deleting_dataset, deleting_model
from riskline.privacy.erasure import erasing
from riskline.privacy.purging import delete_in_pieces
from riskline.web.routing import Route

Route.answer_once = answer_once


@audited.listen
def note_work(session: Session, entry: AuditEntry) -> None:
    if (claim := current_claim.get()) and not entry.action.endswith(".read"):
        claim.note_work(session, entry)


@deleting_dataset.listen
def forget_answers_with(session: Session, text: str) -> None:
    """Receipts stay, so the work is still not done twice."""
    spelt = msgspec.json.encode(text).decode()[1:-1]
    holding = update(Attempt).where(Attempt.answer.contains(spelt, autoescape=True))
    session.connection().execute(holding.values(answer=None))


@erasing.listen
def forget_person(_context: Context, session: Session, _model: str | None, record_id: str) -> None:
    forget_answers_with(session, record_id)


@deleting_model.listen
def forget_model(context: Context, model: str) -> None:
    delete_in_pieces(context, Attempt, Attempt.model == model)


@chore(seconds=600)
def forget_old_attempts(context: Context) -> None:
    delete_in_pieces(context, Attempt, Attempt.created_at < now() - LIFETIME)
