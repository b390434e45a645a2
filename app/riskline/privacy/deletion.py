"""Deleting a dataset, or a model with all that belongs to it."""

from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.database import lock
from riskline.datasets.service import get_dataset
from riskline.datasets.tables import Dataset
from riskline.errors import ConflictError
from riskline.features import Hook
from riskline.jobs import queue
from riskline.jobs.orphans import named_files
from riskline.jobs.tables import UNFINISHED, Job, JobState
from riskline.predictions.entries import Entry
from riskline.predictions.indexing import hold_log
from riskline.predictions.rewriting import rewrite_inbox
from riskline.predictions.tables import Prediction
from riskline.privacy.purging import clear_remnants, delete_in_pieces, empty_write_ahead_logs
from riskline.privacy.scopes import retire_name
from riskline.registry.tables import Version
from riskline.registry.versions import get_model
from riskline.snapshots import announce_change

deleting_dataset: Hook[[Session, str]] = Hook()
"""Fired with a dataset's id, in the transaction that deletes it."""

deleting_model: Hook[[Context, str]] = Hook()
"""Fired before the model's row goes, with no transaction open.

Foreign keys delete the rest in one go, so a listener first empties its large tables with
`delete_in_pieces`.
"""


def delete_dataset(context: Context, caller: Caller, dataset_id: str) -> None:
    with context.database.write() as session:
        dataset = get_dataset(session, caller, dataset_id)
        for job in session.scalars(select(Job).where(Job.state.in_(UNFINISHED))):
            if dataset.id in str(job.payload):
                raise ConflictError(f"Job {job.id} needs this dataset: wait for it, or cancel it.")
        deleting_dataset.fire(session, dataset.id)
        lock(session, dataset.file)
        session.delete(dataset)
        audit(session, caller.name, "dataset.deleted", dataset=dataset.id)
        if not session.scalar(select(Dataset.id).where(Dataset.file == dataset.file).limit(1)):
            context.storage.delete(dataset.file)
    empty_write_ahead_logs(context)


def delete_model(context: Context, caller: Caller, name: str) -> None:
    """A deletion that breaks off leaves the model suspended, and can be started again."""
    with context.database.write() as session:
        get_model(session, name, for_update=True).suspended = True
        unfinished = select(Job).where(Job.model == name, Job.state.in_(UNFINISHED))
        for job in session.scalars(unfinished.with_for_update()).all():
            queue.end(session, job, JobState.CANCELLED)
        audit(session, caller.name, "model.deleting", name)
        announce_change(session)
    context.snapshots.refresh()

    def all_its_rows(entry: Entry) -> list[int]:
        return list(range(len(entry.record_ids))) if entry.model == name else []

    rewrite_inbox(context, name, all_its_rows)
    delete_in_pieces(context, Prediction, Prediction.model == name)
    deleting_model.fire(context, name)
    with hold_log(context) as session:
        model = get_model(session, name, for_update=True)
        versions = session.scalars(select(Version).filter_by(model=name).order_by(Version.number))
        bundles = {file: v.created_at for v in versions for file in (v.file, v.seen_file) if file}
        jobs = delete(Job).where(Job.model == name).returning(Job.input_file, Job.result_file)
        files = [file for both in session.execute(jobs) for file in both if file]
        session.execute(delete(Prediction).where(Prediction.model == name))
        session.delete(model)
        retire_name(session, name)
        audit(session, caller.name, "model.deleted", name)
        announce_change(session)
    context.snapshots.refresh()
    for file in [*files, *_unshared(context, bundles)]:
        context.storage.delete(file)
    clear_remnants(context, name)  # Each of its rows holds the name.


def _unshared(context: Context, bundles: dict[str, datetime]) -> list[str]:
    """Bundles go by their hash. One stored again since may await its row: the sweep decides."""
    with context.database.read() as session:
        spare = bundles.keys() - named_files(session)
    written = context.storage.list("bundles")
    return [file for file in spare if written.get(file, 0) <= bundles[file].timestamp()]
