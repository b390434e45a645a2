from datetime import timedelta

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from riskline.chores import chore
from riskline.context import Context
from riskline.database import now
from riskline.jobs.queue import job_ended
from riskline.jobs.tables import Job
from riskline.monitoring.alerts import Alert, alert_raised
from riskline.predictions.entries import Block
from riskline.predictions.indexing import indexed
from riskline.privacy.deletion import deleting_model
from riskline.privacy.erasure import erasing
from riskline.privacy.retention import expiring
from riskline.registry.promotion import promoted
from riskline.registry.tables import Version
from riskline.webhooks import forgetting
from riskline.webhooks.events import Event, publish
from riskline.webhooks.high_band import announce_entries
from riskline.webhooks.tables import Delivery, Webhook

_KEPT = timedelta(days=30)

erasing.listen(forgetting.erase_record)
expiring.listen(forgetting.expire)
deleting_model.listen(forgetting.forget_model)


@job_ended.listen
def announce_job(session: Session, job: Job) -> None:
    """The error and the rest of the result stay behind a key: they can quote a file."""
    result = {name: (job.result or {}).get(name) for name in ("version", "promoted")}
    publish(
        session, Event.JOB_ENDED, job.model, job=job.id, kind=job.kind, state=job.state, **result
    )


@promoted.listen
def announce_promotion(session: Session, version: Version) -> None:
    publish(session, Event.VERSION_PROMOTED, version.model, version=version.number)


@alert_raised.listen
def announce_alert(session: Session, alert: Alert) -> None:
    details = {"kind": alert.kind, "version": alert.version, "fields": alert.fields}
    publish(session, Event.ALERT_RAISED, alert.model, alert=alert.id, **details)


@indexed.listen
def announce_high_band(_: Context, session: Session, block: Block) -> None:
    announce_entries(session, block)


@chore(seconds=0.5)
def deliver_webhooks(context: Context) -> None:
    has_work = exists().where(Delivery.webhook == Webhook.id, Delivery.due_at <= now())
    with context.database.read() as session:
        webhooks = session.scalars(select(Webhook.id).where(Webhook.is_open(), has_work)).all()
    if webhooks:
        from riskline.webhooks.delivering import Couriers

        for webhook in webhooks:
            context.service(Couriers).dispatch(webhook)


@chore(seconds=3_600)
def delete_old_deliveries(context: Context) -> None:
    forgetting.delete_deliveries(context, Delivery.created_at < now() - _KEPT)
