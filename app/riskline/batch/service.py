from pathlib import Path

from riskline.audit.service import audit
from riskline.auth.roles import Caller, Permission
from riskline.batch.schemas import BatchOptions, DatasetBatch
from riskline.context import Context
from riskline.database import new_id
from riskline.datasets.service import get_dataset
from riskline.errors import ConflictError, NotFoundError
from riskline.jobs.queue import get_job, require_control, submit
from riskline.jobs.tables import UNFINISHED, Job
from riskline.registry.champions import choose_version


def submit_batch(
    context: Context, caller: Caller, name: str, options: BatchOptions, file: Path | None
) -> Job:
    """Queue the scoring of a file or, with `DatasetBatch` options, of a dataset."""
    payload = options.model_dump(mode="json")
    with context.database.read() as session:
        payload["version"] = choose_version(session, name, options.version)[1].number
        if isinstance(options, DatasetBatch):
            caller.require(Permission.TRAIN, name)  # The result shows the dataset's values.
            get_dataset(session, caller, options.dataset)
    input_file = None
    if file is not None:
        with file.open("rb") as content:
            context.storage.put(input_file := f"inputs/{new_id()}", content)
    try:
        with context.database.write() as session:
            return submit(context, session, caller, "batch", name, payload, input_file)
    except Exception:
        if input_file:
            context.storage.delete(input_file)
        raise


def open_result(context: Context, caller: Caller, job_id: str) -> tuple[Job, str]:
    """Return a job and the key of its scored file, noting who read it."""
    with context.database.write() as session:
        job = get_job(session, caller, job_id)
        require_control(caller, job)
        if job.state in UNFINISHED:
            raise ConflictError(f"The job is {job.state}; its result comes when it ends.")
        if job.result_file is None:
            raise NotFoundError("The job has no result file.")
        audit(session, caller.name, "result.read", job.model, job=job.id)
        return job, job.result_file
