"""What a task sees of its job."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy.orm import Session

from riskline.auth.roles import Caller, Role
from riskline.context import Context
from riskline.database import OUTAGES
from riskline.errors import ConflictError
from riskline.jobs import queue
from riskline.jobs.tables import Job, JobState

_PROGRESS_SECONDS = 0.2
_LEASE_LOST = "The job was cancelled or given to another worker."


class RunningJob:
    def __init__(self, context: Context, job: Job, scratch: Path) -> None:
        self.context = context
        self.job = job
        self.scratch = scratch
        self.caller = Caller(job.created_by, Role(job.creator_role))
        self._reported = 0.0

    def progress(self, share: float, stage: str) -> None:
        if time.monotonic() - self._reported >= _PROGRESS_SECONDS:
            with suppress(*OUTAGES):  # A restart of the database need not cost a long fit.
                self.update(progress=round(share, 3), stage=stage)
            self._reported = time.monotonic()

    def update(self, **columns: object) -> None:
        if not queue.update_leased(self.context, self.job, **columns):
            raise ConflictError(_LEASE_LOST)

    @contextmanager
    def finish(self) -> Iterator[tuple[Session, Job]]:
        """Publish in the transaction that ends the job. Setting the job's `error` fails it."""
        with self.context.database.write() as session:
            job = session.scalar(queue.leased(self.job).with_for_update())
            if job is None:
                raise ConflictError(_LEASE_LOST)
            yield session, job
            queue.end(session, job, JobState.FAILED if job.error else JobState.SUCCEEDED, job.error)


Task = Callable[[RunningJob], None]
TASKS: dict[str, Task] = {}


def task(kind: str) -> Callable[[Task], Task]:
    """Name a kind of job. A task may run more than once, and publishes only through `finish`."""

    def register(function: Task) -> Task:
        TASKS[kind] = function
        return function

    return register
