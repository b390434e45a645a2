from datetime import datetime

from sqlalchemy import delete
from sqlalchemy.orm import Session

from riskline.chores import chore
from riskline.context import Context
from riskline.database import now
from riskline.integrations.cds.tables import Feedback, UsedToken
from riskline.predictions.entries import first_id_at
from riskline.privacy.erasure import erasing
from riskline.privacy.purging import delete_in_pieces
from riskline.privacy.retention import expiring


@chore(seconds=300)
def forget_expired_tokens(context: Context) -> None:
    delete_in_pieces(context, UsedToken, UsedToken.expires_at < now())


@erasing.listen
def erase_feedback(_: Context, session: Session, model: str | None, record_id: str) -> None:
    theirs = delete(Feedback).where(Feedback.record_id == record_id)
    session.execute(theirs.where(Feedback.model == model) if model else theirs)


@expiring.listen
def expire_feedback(context: Context, model: str, cutoff: datetime) -> None:
    is_old = Feedback.prediction_id < first_id_at(cutoff.timestamp())
    delete_in_pieces(context, Feedback, Feedback.model == model, is_old)
