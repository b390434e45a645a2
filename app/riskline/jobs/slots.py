"""The worker's side of a job: claim it, start its child, keep its lease, and clear up."""

import contextlib
import threading
import time

import psutil
import structlog

from riskline.context import Context
from riskline.database import OUTAGES
from riskline.jobs import queue
from riskline.jobs.nursery import Nursery
from riskline.jobs.tables import Job
from riskline.settings import Settings

_WATCH_SECONDS = 0.1
_RESTART_SECONDS = 2.0
_RENEWALS_PER_LEASE = 5

log = structlog.get_logger()


class Slot:
    """Runs one job at a time."""

    def __init__(self, nursery: Nursery, stop: threading.Event) -> None:
        self._nursery = nursery
        self._stop = stop

    def run_next_job(self, context: Context) -> bool:
        if not self._nursery.is_ready():
            self._stop.wait(_RESTART_SECONDS)
            return False
        if (job := queue.claim(context)) is None:
            return False
        log.info("job_started", job=job.id, kind=job.kind, model=job.model)
        lease = str(job.lease)
        try:
            crash = self._watch(context, job, lease, self._nursery.start(job.id, lease))
        finally:
            self._nursery.stop(lease)
            context.scratch.clear_abandoned()
        queue.hand_back(context, job, crash)  # Does nothing to a job that has ended.
        return True

    def _watch(self, context: Context, job: Job, lease: str, pid: int | None) -> str | None:
        """Wait for the child or the lease to end; return how the child ended, if by itself."""
        started = renewed = time.monotonic()
        renewal = context.settings.job_lease_seconds / _RENEWALS_PER_LEASE
        while not self._stop.wait(_WATCH_SECONDS):
            if (code := self._nursery.exit_code(lease)) is not None:
                how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                return f"its process {how}"
            if reason := _passed_limit(context.settings, pid, time.monotonic() - started):
                self._nursery.stop(lease)
                queue.fail(context, job, reason)
                break
            with contextlib.suppress(*OUTAGES):  # The child works on; its lease decides later.
                with context.database.read() as session:
                    if session.scalar(queue.leased(job)) is None:
                        break
                if time.monotonic() - renewed > renewal:
                    queue.renew(context, job)
                    renewed = time.monotonic()
        return None


def _passed_limit(settings: Settings, pid: int | None, seconds: float) -> str | None:
    if seconds > settings.job_max_seconds:
        limit = f"{settings.job_max_seconds:,g} seconds (RISKLINE_JOB_MAX_SECONDS)"
        return f"The job passed its time limit of {limit}."
    megabytes = settings.job_max_memory_mb
    with contextlib.suppress(psutil.Error):
        if psutil.Process(pid).memory_info().rss >> 20 > megabytes:
            limit = f"{megabytes:,} MB (RISKLINE_JOB_MAX_MEMORY_MB)"
            return f"The job passed its memory limit of {limit}. Use fewer rows or columns."
    return None
