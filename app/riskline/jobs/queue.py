"""The queue. Only the holder of a job's current lease can change it, so it ends exactly once."""

from datetime import timedelta
from typing import Any

import structlog
from sqlalchemy import Select, func, or_, select, update
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller, Permission
from riskline.context import Context
from riskline.database import new_id, now
from riskline.errors import BusyError, ConflictError, NotFoundError
from riskline.features import Hook
from riskline.jobs.tables import UNFINISHED, Job, JobState

job_ended: Hook[[Session, Job]] = Hook()

log = structlog.get_logger()


def submit(
    context: Context,
    session: Session,
    caller: Caller,
    kind: str,
    model: str,
    payload: dict[str, Any],
    input_file: str | None = None,
) -> Job:
    limit = context.settings.max_queued_jobs
    if (session.scalar(select(func.count()).where(Job.state == JobState.QUEUED)) or 0) >= limit:
        raise BusyError(f"The queue is at its limit of {limit:,} waiting jobs.")
    job = Job(
        kind=kind,
        model=model,
        payload=payload,
        input_file=input_file,
        created_by=caller.name,
        creator_role=caller.role,
    )
    session.add(job)
    session.flush()
    audit(session, caller.name, f"{kind}.submitted", model, job=job.id)
    return job


def visible_jobs(caller: Caller) -> Select[Job]:
    query = select(Job).order_by(Job.created_at.desc())
    if caller.models is not None:
        query = query.where(Job.model.in_(caller.models))
    return query if caller.may(Permission.READ) else query.where(Job.created_by == caller.name)


def get_job(session: Session, caller: Caller, job_id: str) -> Job:
    if (job := session.scalar(visible_jobs(caller).where(Job.id == job_id))) is None:
        raise NotFoundError("There is no such job.")
    return job


def require_control(caller: Caller, job: Job) -> None:
    """Cancelling a job and reading its file are for its creator and for trainers."""
    is_own = job.created_by == caller.name
    caller.require(Permission.SCORE if is_own else Permission.TRAIN, job.model)


def cancel(context: Context, caller: Caller, job_id: str) -> Job:
    """End a job at once. Its worker sees the lease gone, and stops the child."""
    with context.database.write() as session:
        job = get_job(session, caller, job_id)
        require_control(caller, job)
        session.refresh(job, with_for_update=True)
        if job.state in UNFINISHED:
            end(session, job, JobState.CANCELLED)
            audit(session, caller.name, "job.cancelled", job.model, job=job.id)
        elif job.state != JobState.CANCELLED:
            raise ConflictError(f"The job has already {job.state}.")
    return job


def claim(context: Context) -> Job | None:
    """Lease the oldest job that is waiting, or whose worker has gone silent."""
    is_free = or_(Job.lease_until.is_(None), Job.lease_until < now())
    oldest = select(Job).where(Job.state.in_(UNFINISHED), is_free).order_by(Job.created_at).limit(1)
    with context.database.read() as session:  # An idle worker takes no write lock.
        if session.scalar(oldest) is None:
            return None
    with context.database.write() as session:
        job = session.scalar(oldest.with_for_update(skip_locked=True))
        if job is None:
            return None
        if job.attempts >= context.settings.job_attempts:
            cause = job.error or "its worker stopped answering"
            end(session, job, JobState.FAILED, f"Gave up after {job.attempts} attempts: {cause}.")
            return None
        job.state, job.attempts, job.started_at = JobState.RUNNING, job.attempts + 1, now()
        job.progress, job.stage, job.error = 0.0, "starting", None
        job.lease = new_id()
        job.lease_until = now() + timedelta(seconds=context.settings.job_lease_seconds)
        return job


def update_leased(context: Context, job: Job, **values: Any) -> bool:
    """Change a job if its lease still holds, and say whether it did."""
    with context.database.write() as session:
        leased = update(Job).where(Job.id == job.id, Job.lease == job.lease)
        return session.scalar(leased.values(**values).returning(Job.id)) is not None


def renew(context: Context, job: Job) -> None:
    until = now() + timedelta(seconds=context.settings.job_lease_seconds)
    update_leased(context, job, lease_until=until)


def hand_back(context: Context, job: Job, crash: str | None, *, wait: bool = False) -> None:
    """Queue a job again. Only a crash uses up an attempt; `wait` gives an outage time to pass."""
    pause = timedelta(seconds=context.settings.job_lease_seconds * job.attempts**2)
    until = now() + pause if wait and job.attempts < context.settings.job_attempts else None
    attempts = job.attempts - (crash is None)
    waiting = {"state": JobState.QUEUED, "stage": None, "lease": None, "lease_until": until}
    update_leased(context, job, attempts=attempts, error=crash, **waiting)


def leased(job: Job) -> Select[Job]:
    return select(Job).where(Job.id == job.id, Job.lease == job.lease)


def fail(context: Context, job: Job, reason: str) -> None:
    with context.database.write() as session:
        if current := session.scalar(leased(job).with_for_update()):
            end(session, current, JobState.FAILED, reason)


def end(session: Session, job: Job, state: JobState, error: str | None = None) -> None:
    job.state, job.error, job.ended_at = state, error, now()
    job.lease = job.lease_until = job.stage = None
    if state is JobState.SUCCEEDED:
        job.progress = 1.0
    job_ended.fire(session, job)
    log.info("job_ended", job=job.id, kind=job.kind, model=job.model, state=state)
