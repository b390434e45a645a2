"""Retraining that starts by the clock or on an alert."""

from datetime import timedelta
from typing import Any

import structlog
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import SERVICE, Caller
from riskline.context import Context
from riskline.database import new_id, now
from riskline.errors import NotFoundError
from riskline.jobs.queue import submit
from riskline.jobs.tables import UNFINISHED, Job, JobState
from riskline.monitoring.alerts import Alert, open_alerts
from riskline.outcomes.labelling import settle
from riskline.registry.versions import get_model
from riskline.retraining.schemas import Retraining, RetrainingView, Run, Trigger
from riskline.retraining.tables import Schedule
from riskline.training.service import TRAINING, plan_training
from riskline_models.errors import RisklineError

_JOBS_RECALLED = 100

log = structlog.get_logger()


def set_schedule(context: Context, caller: Caller, name: str, policy: Retraining) -> RetrainingView:
    with context.database.read() as session:
        get_model(session, name)
    try:
        plan_training(context, caller, name, policy.recipe)
    except NotFoundError:
        if not policy.recipe.dataset_name:  # Its first export may be yet to come.
            raise
    with context.database.write() as session:
        get_model(session, name, for_update=True)
        schedule = session.merge(
            Schedule(
                model=name,
                policy=policy.as_given(),
                models=None if caller.models is None else sorted(caller.models),
                next_run=policy.next_run(),
                alerts_due=now(),
                revision=new_id(),
            )
        )
        audit(session, caller.name, "retraining.set", name, **schedule.policy)
        return view_schedule(schedule)


def get_schedule(session: Session, name: str) -> Schedule:
    if (schedule := session.get(Schedule, name)) is None:
        get_model(session, name)
        raise NotFoundError(f"Model {name} is not retrained by itself.")
    return schedule


def view_schedule(schedule: Schedule) -> RetrainingView:
    state = {"next_run": schedule.next_run, "last": schedule.last}
    return RetrainingView.model_validate(schedule.policy | state)


def delete_schedule(session: Session, caller: Caller, name: str) -> None:
    session.delete(get_schedule(session, name))
    audit(session, caller.name, "retraining.stopped", name)


def heed_alert(session: Session, alert: Alert) -> None:
    schedule = session.get(Schedule, alert.model, with_for_update=True)
    if schedule and alert.kind in schedule.policy["on_alert"]:
        schedule.alerts_due, schedule.revision = now(), new_id()


def start_due_runs(context: Context) -> None:
    """A run that is due waits for the model's present training, and missed runs count as one."""
    is_due = or_(Schedule.next_run <= now(), Schedule.alerts_due <= now())
    busy = select(Job.model).where(Job.kind == TRAINING, Job.state.in_(UNFINISHED))
    with context.database.read() as session:
        due = session.scalars(select(Schedule).where(is_due, Schedule.model.not_in(busy))).all()
    for schedule in due:
        try:
            _run(context, schedule)
        except Exception:  # One model's trouble must not hold up the others.
            log.exception("retraining_not_started", model=schedule.model)


def _run(context: Context, schedule: Schedule) -> None:
    name, policy = schedule.model, Retraining.model_validate(schedule.policy)
    with context.database.read() as session:
        is_alerted = any(alert.kind in policy.on_alert for alert in open_alerts(session, name))
    is_time = schedule.next_run is not None and schedule.next_run <= now()
    trigger: Trigger = "schedule" if is_time else "alert"
    plan = _plan(context, schedule, policy, trigger) if is_time or is_alerted else None
    with context.database.write() as session:
        current = session.get(Schedule, name, with_for_update=True)
        if current is None or current.revision != schedule.revision:
            return
        current.revision = new_id()
        current.alerts_due = now() + timedelta(hours=policy.retry_hours) if is_alerted else None
        if is_time:
            current.next_run = policy.next_run()
        if plan is None:
            return
        run = Run(at=now(), trigger=trigger)
        if isinstance(plan, str):
            run.skipped = plan
        else:
            run.job = submit(context, session, SERVICE, TRAINING, name, plan).id
        current.last = run.model_dump(mode="json")


def _plan(
    context: Context, schedule: Schedule, policy: Retraining, trigger: Trigger
) -> dict[str, Any] | str:
    """Return a job's payload, or why there should be no job."""
    name = schedule.model
    scope = None if schedule.models is None else frozenset(schedule.models)
    if policy.recipe.logged:
        settle(context, name)
    try:
        payload = plan_training(
            context, Caller(SERVICE.name, SERVICE.role, scope), name, policy.recipe
        )
    except RisklineError as error:
        return str(error)
    if policy.recipe.logged and not payload["mark"]["outcomes"]:
        return "No logged prediction has an outcome yet."
    # A failure may have been a passing one, which the clock tries again.
    tried = [JobState.SUCCEEDED, *([JobState.FAILED, JobState.CANCELLED] * (trigger == "alert"))]
    earlier = select(Job.payload).where(
        Job.model == name, Job.kind == TRAINING, Job.state.in_(tried)
    )
    with context.database.read() as session:
        latest = session.scalars(
            earlier.order_by(Job.created_at.desc()).limit(_JOBS_RECALLED)
        ).all()
    # A trial that could not be promoted does not stand in for a run.
    rules = {"if_better", "if_not_worse", "always", policy.recipe.promote}
    if any(
        job.get("mark") == payload["mark"] and job["recipe"]["promote"] in rules for job in latest
    ):
        return "Nothing is new since the last training."
    return payload
