from datetime import datetime

from sqlalchemy import ColumnElement, delete, exists, select
from sqlalchemy.orm import Session

from riskline.chores import chore
from riskline.context import Context
from riskline.outcomes.labelling import (
    SUBJECTS_AT_ONCE,
    labels_between,
    remove_labels,
    sweep_every_model,
)
from riskline.outcomes.policy import DAY, hold_feed, matured_before
from riskline.outcomes.tables import Feed, Label, LabelCount, Outcome
from riskline.predictions.entries import first_id_at
from riskline.predictions.tables import Prediction
from riskline.privacy.deletion import deleting_model
from riskline.privacy.erasure import erasing
from riskline.privacy.purging import delete_in_pieces
from riskline.privacy.retention import expiring, sparing

chore(seconds=2)(sweep_every_model)


@erasing.listen
def _erase(context: Context, session: Session, model: str | None, record_id: str) -> None:
    feeds = select(Feed).order_by(Feed.model).with_for_update()
    for feed in session.scalars(feeds.where(Feed.model == model) if model else feeds).all():
        remove_labels(session, feed, Label.subject == record_id)
        theirs = Outcome.model == feed.model, Outcome.subject == record_id
        session.execute(delete(Outcome).where(*theirs))


@sparing.listen
def _spare(
    session: Session, model: str, cutoff: datetime, spared: list[ColumnElement[bool]]
) -> None:
    feed = session.get(Feed, model)
    if feed and feed.horizon is not None:
        # A feed may stall for good, so the period then runs from when an outcome was overdue.
        given_up = cutoff.timestamp() - (feed.horizon + feed.overdue_after) * DAY
        spared.append(Prediction.at > max(matured_before(feed), given_up))


@expiring.listen
def _expire(context: Context, model: str, cutoff: datetime) -> None:
    """Labels go with their predictions, and outcomes with a record's last one."""
    with context.database.read() as session:
        versions = set(session.scalars(select(LabelCount.version).where(LabelCount.model == model)))
    orphans = select(Label.prediction_id, Label.subject).where(
        *labels_between(model, versions, last=first_id_at(cutoff.timestamp())),
        ~exists().where(Prediction.id == Label.prediction_id),
    )
    while versions:
        with context.database.write() as session:
            if not (rows := session.execute(orphans.limit(SUBJECTS_AT_ONCE)).all()):
                break
            ids, subjects = zip(*rows, strict=True)
            which = Label.subject.in_(subjects) & Label.prediction_id.in_(ids)
            remove_labels(session, hold_feed(session, model), which)
    delete_in_pieces(
        context,
        Outcome,
        Outcome.model == model,
        ~exists().where(Prediction.model == model, Prediction.record_id == Outcome.subject),
        ~exists().where(Prediction.id == Outcome.subject),
    )


@deleting_model.listen
def _empty(context: Context, model: str) -> None:
    for table in (Label, Outcome):
        delete_in_pieces(context, table, table.model == model)
