"""The worker's side of a job: claim it, start its child, keep its lease, and clear up."""

import contextlib
import subprocess
import threading
import time

import psutil
import structlog

from riskline.context import Context
from riskline.database import OUTAGES
from riskline.jobs import queue
from riskline.jobs.tables import Job
from riskline.processes import start_child
from riskline.settings import Settings

_WATCH_SECONDS = 0.2
_RENEWALS_PER_LEASE = 5

log = structlog.get_logger()


class Children:
    """Keeps one child ready for the next job."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ready: subprocess.Popen[bytes] | None = None

    def prepare(self) -> None:
        with self._lock:
            if self._ready is None or self._ready.poll() is not None:
                self._ready = start_child("riskline.jobs.child")

    def assign(self, job: Job) -> "subprocess.Popen[bytes]":
        with self._lock:
            child, self._ready = self._ready, None
        if child is None or child.poll() is not None:
            child = start_child("riskline.jobs.child")
        assert child.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # It died just now, which `Slot` will see.
            child.stdin.write(f"{job.id} {job.lease}\n".encode())
        return child

    def close(self) -> None:
        with self._lock:
            if self._ready is not None:
                _stop(self._ready)


class Slot:
    """Runs one job at a time."""

    def __init__(self, children: Children, stop: threading.Event) -> None:
        self._children = children
        self._stop = stop

    def run_next_job(self, context: Context) -> bool:
        job = queue.claim(context)
        if job is None:
            return False
        log.info("job_started", job=job.id, kind=job.kind, model=job.model)
        child = self._children.assign(job)
        try:
            crash = self._watch(context, job, child)
        finally:
            _stop(child)
            context.scratch.clear_abandoned()
        queue.hand_back(context, job, crash)  # Does nothing to a job that has ended.
        if not self._stop.is_set():
            self._children.prepare()
        return True

    def _watch(self, context: Context, job: Job, child: "subprocess.Popen[bytes]") -> str | None:
        """Wait for the child or the lease to end; return how the child ended, if by itself."""
        started = renewed = time.monotonic()
        renewal = context.settings.job_lease_seconds / _RENEWALS_PER_LEASE
        while not self._stop.wait(_WATCH_SECONDS):
            if (code := child.poll()) is not None:
                how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                return f"its process {how}"
            if reason := _passed_limit(context.settings, child.pid, time.monotonic() - started):
                child.kill()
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


def _passed_limit(settings: Settings, pid: int, seconds: float) -> str | None:
    if seconds > settings.job_max_seconds:
        limit = f"{settings.job_max_seconds:,g} seconds (RISKLINE_JOB_MAX_SECONDS)"
        return f"The job passed its time limit of {limit}."
    megabytes = settings.job_max_memory_mb
    with contextlib.suppress(psutil.Error):
        if psutil.Process(pid).memory_info().rss >> 20 > megabytes:
            limit = f"{megabytes:,} MB (RISKLINE_JOB_MAX_MEMORY_MB)"
            return f"The job passed its memory limit of {limit}. Use fewer rows or columns."
    return None


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.kill()
    child.communicate()
