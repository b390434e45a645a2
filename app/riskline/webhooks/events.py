"""Queueing events, in the transaction that causes them."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from riskline.database import new_id
from riskline.registry.tables import ModelRow
from riskline.webhooks.tables import Delivery, Mention, Webhook

TEST_EVENT = "webhook.test"


class Event(StrEnum):
    JOB_ENDED = "job.ended"
    VERSION_PROMOTED = "version.promoted"
    ALERT_RAISED = "alert.raised"
    ENTERED_HIGH_BAND = "records.entered_high_band"


def subscribers(session: Session, event: Event, model: str) -> list[str]:
    listening = select(Webhook.id, Webhook.events).where(
        Webhook.enabled, or_(Webhook.model.is_(None), Webhook.model == model)
    )
    # Without the lock, deleting a webhook could fail the transaction that causes its event.
    found = session.execute(listening.with_for_update(read=True, key_share=True))
    return [webhook for webhook, events in found if event in events]


def publish(session: Session, event: Event, model: str, **data: Any) -> None:
    webhooks = subscribers(session, event, model)
    if webhooks and session.get(ModelRow, model) is not None:  # A job can outlive its model.
        for webhook in webhooks:
            queue_delivery(session, webhook, event, model, data)


def queue_delivery(
    session: Session, webhook: str, type: str, model: str | None, data: dict[str, Any]
) -> Delivery:
    delivery = Delivery(id=f"msg_{new_id()}", webhook=webhook, type=type, model=model, data=data)
    session.add(delivery)
    return delivery


def payloads(session: Session, deliveries: Sequence[Delivery]) -> list[dict[str, Any]]:
    """Return what each delivery sends."""
    records = defaultdict(list)
    of_these = Mention.delivery.in_([delivery.id for delivery in deliveries])
    columns = Mention.delivery, Mention.record_id, Mention.prediction_id, Mention.probability
    mentions = select(*columns).where(of_these).order_by(Mention.delivery, Mention.prediction_id)
    for delivery_id, id, prediction_id, probability in session.execute(mentions):
        record = {"id": id, "prediction_id": prediction_id, "probability": probability}
        records[delivery_id].append(record)
    return [
        {
            "type": delivery.type,
            "timestamp": delivery.created_at,
            "data": {"model": delivery.model, **delivery.data}
            | ({"records": records[delivery.id]} if delivery.id in records else {}),
        }
        for delivery in deliveries
    ]
