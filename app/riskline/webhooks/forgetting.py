"""Deliveries name records, so they are erased and expire as the log does."""

from datetime import datetime

from sqlalchemy import ColumnElement, delete, exists, select, update
from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.predictions.entries import first_id_at
from riskline.privacy.purging import delete_in_pieces
from riskline.registry.tables import ModelRow
from riskline.webhooks.tables import Delivery, DeliveryState, HighRecord, Mention


def erase_record(_: Context, session: Session, model: str | None, record_id: str) -> None:
    """Take a record out of its deliveries, sent or not. One that named nobody else goes."""
    models = select(ModelRow.name) if model is None else [model]
    high = HighRecord.model.in_(models), HighRecord.record_id == record_id
    its_own = exists().where(Delivery.id == Mention.delivery, Delivery.model.in_(models))
    mentions = delete(Mention).where(Mention.record_id == record_id, its_own)
    connection = session.connection()
    connection.execute(delete(HighRecord).where(*high))
    if touched := set(connection.scalars(mentions.returning(Mention.delivery))):
        is_empty = ~exists().where(Mention.delivery == Delivery.id)
        connection.execute(delete(Delivery).where(Delivery.id.in_(touched), is_empty))


def expire(context: Context, model: str, cutoff: datetime) -> None:
    delete_deliveries(context, Delivery.model == model, Delivery.created_at < cutoff)
    is_old = HighRecord.prediction_id < first_id_at(cutoff.timestamp())
    delete_in_pieces(context, HighRecord, HighRecord.model == model, is_old)


def forget_model(context: Context, model: str) -> None:
    delete_deliveries(context, Delivery.model == model)
    delete_in_pieces(context, HighRecord, HighRecord.model == model)


def delete_deliveries(context: Context, *where: ColumnElement[bool]) -> None:
    """Their records go in pieces first. Ending them before that keeps a part from being sent."""
    with context.database.write() as session:
        waiting = update(Delivery).where(*where, Delivery.due_at.is_not(None))
        session.connection().execute(waiting.values(state=DeliveryState.FAILED, due_at=None))
    delete_in_pieces(context, Mention, Mention.delivery.in_(select(Delivery.id).where(*where)))
    delete_in_pieces(context, Delivery, *where)
