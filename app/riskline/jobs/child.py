"""The process that runs one job."""

import contextlib
import os
import tempfile

import structlog

from riskline.context import Context
from riskline.database import OUTAGES
from riskline.features import import_features
from riskline.jobs import queue
from riskline.jobs.running import TASKS, RunningJob
from riskline.jobs.tables import Job
from riskline.logs import configure_logs, mute_native_output
from riskline.processes import be_first_to_go, when_supervisor_ends
from riskline.settings import Settings
from riskline_models.errors import RisklineError

log = structlog.get_logger()


def run(context: Context, job_id: str, lease: str) -> None:
    structlog.contextvars.bind_contextvars(job=job_id)
    with context.database.read() as session:
        job = session.scalar(queue.leased(Job(id=job_id, lease=lease)))
    if job is None:
        return
    try:
        with context.scratch() as scratch, _engine(context.settings.dask_scheduler):
            tempfile.tempdir = str(scratch)
            TASKS[job.kind](RunningJob(context, job, scratch))
    except RisklineError as error:
        queue.fail(context, job, str(error))
    except MemoryError:
        queue.fail(context, job, "The job ran out of memory. Use fewer rows or columns.")
    except (*OUTAGES, OSError):
        log.exception("job_interrupted")
        parts = ", storage or cluster" if context.settings.dask_scheduler else " or storage"
        queue.hand_back(context, job, f"the database{parts} was unavailable or full", wait=True)
    except BaseException as error:  # A panic in a compiled library is no Exception.
        log.exception("job_failed")
        reason = (
            f"The job failed unexpectedly ({type(error).__name__}); the worker's log says where."
        )
        queue.fail(context, job, reason)


def _engine(scheduler: str | None) -> contextlib.AbstractContextManager[None]:
    if scheduler is None:
        return contextlib.nullcontext()
    from riskline.jobs.cluster import on_cluster

    return on_cluster(scheduler)


def main(job_id: str, lease: str) -> None:
    be_first_to_go()
    when_supervisor_ends(lambda: os._exit(1))
    configure_logs()
    mute_native_output()
    context = Context(Settings())
    import_features("tasks")
    run(context, job_id, lease)
    context.scratch.close()
    os._exit(0)
