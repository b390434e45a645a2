"""The process that runs one job. It starts early, so that its imports are done when a job comes."""

import os
import signal
import sys

import structlog
from sqlalchemy.exc import OperationalError

from riskline.context import Context
from riskline.features import import_features
from riskline.jobs import queue
from riskline.jobs.running import TASKS, RunningJob
from riskline.jobs.tables import Job
from riskline.logs import configure_logs
from riskline.processes import when_parent_ends
from riskline.settings import Settings
from riskline_models.errors import RisklineError

log = structlog.get_logger()


def run(context: Context, job_id: str, lease: str) -> None:
    with context.database.read() as session:
        job = session.scalar(queue.leased(Job(id=job_id, lease=lease)))
    if job is None:
        return
    try:
        with context.scratch() as scratch:
            TASKS[job.kind](RunningJob(context, job, scratch))
    except RisklineError as error:
        queue.fail(context, job, str(error))
    except MemoryError:
        queue.fail(context, job, "The job ran out of memory. Use fewer rows or columns.")
    except (OperationalError, OSError):
        log.exception("job_interrupted", job=job.id)
        queue.hand_back(context, job, "the database or storage was unavailable or full")
    except Exception as error:
        log.exception("job_failed", job=job.id)
        reason = (
            f"The job failed unexpectedly ({type(error).__name__}); the worker's log says where."
        )
        queue.fail(context, job, reason)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The worker decides when a job stops.
    configure_logs()
    context = Context(Settings())
    import_features("tasks")
    if assignment := sys.stdin.readline().split():
        when_parent_ends(lambda: os._exit(1))
        run(context, *assignment)
    os._exit(0)


if __name__ == "__main__":
    main()
