"""What clinicians did with cards."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from riskline.context import Context
from riskline.database import upsert
from riskline.errors import NotFoundError
from riskline.integrations.cds.cards import prediction_of
from riskline.integrations.cds.tables import Feedback
from riskline.predictions.lookup import LoggedPrediction, find_prediction
from riskline.web.routing import Moment


class _Reason(BaseModel):
    code: str | None = Field(None, max_length=255)


class _Override(BaseModel):
    reason: _Reason = _Reason()
    comment: str | None = Field(None, alias="userComment", max_length=10_000)


class _Response(BaseModel):
    card: UUID
    outcome: Literal["accepted", "overridden"]
    at: Moment = Field(alias="outcomeTimestamp")
    override: _Override = Field(_Override(), alias="overrideReason")


class FeedbackBody(BaseModel):
    feedback: Annotated[list[_Response], Field(min_length=1, max_length=1_000)]


def record_feedback(context: Context, name: str, body: FeedbackBody) -> None:
    """Keep what is about this service's cards, even if the rest is refused. A repeat adds none."""
    found = ((response, _behind(context, name, response.card)) for response in body.feedback)
    known = [(response, prediction) for response, prediction in found if prediction]
    with context.database.write() as session:
        for response, prediction in known:
            row = upsert(session, Feedback).values(
                model=name,
                prediction_id=prediction.prediction_id,
                record_id=prediction.id,
                at=response.at,
                outcome=response.outcome,
                reason=response.override.reason.code,
                comment=response.override.comment,
            )
            session.execute(row.on_conflict_do_nothing())
    if unknown := len(body.feedback) - len(known):
        kept = f" The other {len(known)} were recorded." if known else ""
        raise NotFoundError(f"This service did not issue {unknown} of these cards.{kept}")


def _behind(context: Context, name: str, card: UUID) -> LoggedPrediction | None:
    try:
        prediction = find_prediction(context, prediction_of(card))
    except NotFoundError:
        return None
    return prediction if (prediction.model, prediction.source) == (name, "cds") else None
