"""The log's retention period."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import SERVICE
from riskline.context import Context
from riskline.database import now
from riskline.features import Hook
from riskline.jobs.tables import Job
from riskline.predictions.entries import first_id_at
from riskline.predictions.indexing import index_all
from riskline.predictions.tables import Prediction
from riskline.privacy.purging import delete_in_pieces
from riskline.registry.tables import ModelRow

_LONGEST_DAYS = 50 * 365

sparing: Hook[[Session, str, datetime, list[ColumnElement[bool]]]] = Hook()
"""For a model and a cutoff, a listener appends conditions on the `Prediction` rows to keep."""

expiring: Hook[[Context, str, datetime]] = Hook()
"""A model's log was trimmed to this time. No transaction is open: use `delete_in_pieces`."""


def apply_retention(context: Context) -> None:
    cutoff = now() - timedelta(days=min(context.settings.log_retention_days, _LONGEST_DAYS))
    index_all(context)
    with context.database.read() as session:
        models = session.scalars(select(ModelRow.name)).all()
    for model in models:
        spared: list[ColumnElement[bool]] = []
        with context.database.read() as session:
            sparing.fire(session, model, cutoff, spared)
        count = delete_in_pieces(
            context,
            Prediction,
            Prediction.model == model,
            Prediction.id < first_id_at(cutoff.timestamp()),
            *(condition.is_not(True) for condition in spared),
        )
        expiring.fire(context, model, cutoff)
        results = _delete_results(context, model, cutoff)
        if count or results:
            with context.database.write() as session:
                details = {"predictions": count, "results": results}
                audit(session, SERVICE.name, "log.expired", model, **details)


def _delete_results(context: Context, model: str, cutoff: datetime) -> int:
    old = select(Job).where(Job.model == model, Job.result_file.is_not(None), Job.ended_at < cutoff)
    with context.database.write() as session:
        files = []
        for job in session.scalars(old.with_for_update()):
            files.append(job.result_file or "")
            job.result_file = None
    for file in files:
        context.storage.delete(file)
    return len(files)
