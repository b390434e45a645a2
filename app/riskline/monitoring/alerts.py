"""Alerts: raised once, and resolved when their cause goes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import SERVICE, Caller
from riskline.database import now
from riskline.features import Hook
from riskline.monitoring.tables import Alert
from riskline.web.routing import View

__all__ = ["Alert", "AlertView", "alert_raised", "open_alerts"]

Kind = Literal["drift", "performance", "feed"]
State = Literal["open", "resolved"]

alert_raised: Hook[[Session, Alert]] = Hook()
"""Fired once for an alert, in the transaction that raises it."""


class AlertView(View):
    id: str
    model: str
    version: int | None
    kind: Kind
    detail: str
    fields: list[str]
    raised_at: datetime
    resolved_at: datetime | None


class Cause(NamedTuple):
    detail: str
    version: int | None = None
    fields: Sequence[str] = ()


def select_alerts(
    model: str | None = None, state: State | None = None, caller: Caller = SERVICE
) -> Select[Alert]:
    query = select(Alert).order_by(Alert.raised_at.desc(), Alert.id)
    if model is not None:
        query = query.where(Alert.model == model)
    if state is not None:
        is_open = Alert.resolved_at.is_(None)
        query = query.where(is_open if state == "open" else ~is_open)
    return query if caller.models is None else query.where(Alert.model.in_(caller.models))


def open_alerts(session: Session, model: str | None = None) -> list[Alert]:
    return list(session.scalars(select_alerts(model, "open")))


def set_alert(session: Session, model: str, kind: Kind, cause: Cause | None) -> None:
    """Raise, reword or resolve the model's one open alert of a kind. Hold the model's row."""
    alert = session.scalar(select_alerts(model, "open").where(Alert.kind == kind))
    if alert and cause and alert.version == cause.version:
        alert.detail, alert.fields = cause.detail, list(cause.fields)
        return
    if alert:
        alert.resolved_at = now()
        audit(session, SERVICE.name, "alert.resolved", model, alert=alert.id, kind=kind)
    if cause:
        alert = Alert(
            model=model,
            kind=kind,
            version=cause.version,
            detail=cause.detail,
            fields=list(cause.fields),
        )
        session.add(alert)
        session.flush()
        audit(session, SERVICE.name, "alert.raised", model, alert=alert.id, kind=kind)
        alert_raised.fire(session, alert)
