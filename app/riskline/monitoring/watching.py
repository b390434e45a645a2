"""Looking at each champion's latest records, labels and feed for a cause to raise an alert."""

import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.monitoring.alerts import Alert, Cause, Kind, open_alerts, set_alert
from riskline.monitoring.drift import SMALLEST_SHIFT, latest_window
from riskline.monitoring.performance import load_latest
from riskline.monitoring.reference import References
from riskline.monitoring.summary import judge
from riskline.monitoring.tables import Stretch, Tally
from riskline.monitoring.tallying import BATCH_PAUSE_SECONDS, last_stretches
from riskline.outcomes.labelling import is_swept
from riskline.outcomes.policy import DAY
from riskline.outcomes.tables import Feed
from riskline.predictions.entries import first_id_at
from riskline.predictions.tables import inbox
from riskline.registry.tables import ModelRow, Version
from riskline.registry.versions import get_champion
from riskline_models.evaluation import metrics
from riskline_models.evaluation.sample import Metric, Z

AUC_MARGIN = 0.02
CALIBRATION_MARGIN = 0.2
FEWEST_OF_EACH_OUTCOME = 20
_RAISING_ERRORS = 2.576
"""Standard errors beyond the margin: half a percent on one side."""
_NAMED_FIELDS = 3
_RECHECK_SECONDS = 600


class _UndecidedError(Exception):
    """The evidence is still arriving."""


class Watch:
    """Remembers what it has judged, so that a model at rest costs nothing."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._judged: dict[tuple[str, Kind], Any] = {}
        self._feeds: dict[str, tuple[int, float]] = {}

    def check_all(self) -> None:
        now = time.time()
        with self._context.database.read() as session:
            champions = session.execute(select(ModelRow.name, ModelRow.champion)).all()
            sizes = func.max(Stretch.last_at), func.sum(Stretch.records)
            by_model = session.execute(select(Stretch.model, *sizes).group_by(Stretch.model))
            traffic = {model: rest for model, *rest in by_model}
            feeds = {feed.model: feed for feed in session.scalars(select(Feed))}
        for model, champion in champions:
            feed = feeds.get(model)
            if model in traffic:
                self._check(model, "drift", (champion, traffic[model]), self._drift)
            if feed:
                if self._is_at_rest(feed, now):
                    self._check(model, "performance", (champion, feed.revision), self._performance)
                late = _late_since(feed, now)
                self._check(model, "feed", (late, late and now // _RECHECK_SECONDS), self._feed)

    def _is_at_rest(self, feed: Feed, now: float) -> bool:
        """Half of a file sorted by outcome would look miscalibrated, but a stream never rests."""
        revision, rested_at = self._feeds.get(feed.model, (None, now))
        is_at_rest = revision == feed.revision or now - rested_at > _RECHECK_SECONDS
        self._feeds[feed.model] = feed.revision, now if is_at_rest else rested_at
        return is_at_rest

    def _check(
        self,
        model: str,
        kind: Kind,
        evidence: object,
        find: Callable[[Session, str, Alert | None], Cause | None],
    ) -> None:
        if self._judged.get((model, kind)) == evidence:
            return

        def look(session: Session) -> tuple[Alert | None, Cause | None]:
            alert = next((one for one in open_alerts(session, model) if one.kind == kind), None)
            return alert, find(session, model, alert)

        try:
            with self._context.database.read() as session:
                alert, cause = look(session)
            if (alert and alert.detail) != (cause and cause.detail):
                # Again under the lock: another worker may have seen newer evidence.
                with self._context.database.write() as session:
                    if session.get(ModelRow, model, with_for_update={"key_share": True}):
                        set_alert(session, model, kind, look(session)[1])
        except _UndecidedError:
            return
        self._judged[model, kind] = evidence

    def _drift(self, session: Session, model: str, alert: Alert | None) -> Cause | None:
        version = get_champion(session, model)
        reference = version and self._context.service(References).find(
            session, model, version.number
        )
        if not (version and reference):
            return None
        stretches = last_stretches(session, model, version.number)
        if any(one.is_batch and self._may_go_on(one) for one in stretches):
            raise _UndecidedError
        drift = judge(version, reference, latest_window(stretches))
        standing = alert if alert and alert.version == version.number else None
        if drifted := [field for field in drift.fields if field.drifted]:
            names = [field.field for field in drifted]
            if standing and set(names) <= set(standing.fields):
                return _unchanged(standing)
            details = "; ".join(field.detail for field in drifted[:_NAMED_FIELDS])
            more = f"; and {len(names) - _NAMED_FIELDS} more" * (len(names) > _NAMED_FIELDS)
            detail = f"In the last {drift.records:,} records, {details}{more}. {drift.reference}"
            return Cause(detail, version.number, names)
        # Ending takes clearer evidence than starting, or a shift near the line would flap.
        lingers = standing and any(
            one.field in standing.fields and one.psi >= SMALLEST_SHIFT / 2 and one.p_value < 0.2
            for one in drift.fields
        )
        return _unchanged(standing) if standing and (lingers or drift.status == "too_few") else None

    def _may_go_on(self, stretch: Stretch) -> bool:
        """Part of a sorted file is no sample of it."""
        over = stretch.last_at + BATCH_PAUSE_SECONDS
        waiting = select(inbox.c.newest).where(inbox.c.oldest < first_id_at(over)).limit(1)
        with self._context.inbox.read() as session:
            return time.time() < over or session.scalar(waiting) is not None

    def _performance(self, session: Session, model: str, alert: Alert | None) -> Cause | None:
        if (version := get_champion(session, model)) is None:
            return None
        standing = alert if alert and alert.version == version.number else None
        if not is_swept(self._context, model):
            raise _UndecidedError
        sample = load_latest(session, model, version.number).sample
        if min(sample.events, sample.rows - sample.events) < FEWEST_OF_EACH_OUTCOME:
            return None
        auc, level = metrics.auc(sample), metrics.calibration_intercept(sample)
        errors, faults = 0.0 if standing else _RAISING_ERRORS, []
        if version.auc is not None:
            noise = math.hypot(_standard_error(auc), _training_error(version))
            if version.auc - auc["value"] > AUC_MARGIN + errors * noise:
                faults.append(
                    f"the AUC is {auc['value']:.3f}, against {version.auc:.3f} in training"
                )
        if abs(level["value"] or 0) > CALIBRATION_MARGIN + errors * _standard_error(level):
            rates = f"{sample.scores.mean():.1%} and the event rate {sample.prevalence:.1%}"
            faults.append(f"the mean probability is {rates}")
        if not faults:
            return None
        detail = f"Over the last {sample.rows:,} outcomes, {'; '.join(faults)}."
        return _unchanged(standing) if standing else Cause(detail, version.number)

    def _feed(self, session: Session, model: str, alert: Alert | None) -> Cause | None:
        feed = session.get(Feed, model)
        if feed is None or (since := _late_since(feed, time.time())) is None:
            return None
        last_day = select(func.max(Tally.day)).where(Tally.model == model, Tally.predictions > 0)
        if (session.scalar(last_day) or 0) + 1 < since / DAY - (feed.horizon or 0):
            return None  # Nothing awaits an outcome.
        day = datetime.fromtimestamp(since, UTC).date()
        state = "No outcomes have arrived since"
        if feed.complete_through is not None and feed.horizon is not None:
            state = "Outcomes are complete only through"
        return Cause(f"{state} {day}. Later predictions get no labels until the feed resumes.")


def check_alerts(context: Context) -> None:
    context.service(Watch).check_all()


def _late_since(feed: Feed, now: float) -> float | None:
    if feed.horizon is None:
        since = max(feed.received_at or 0, feed.complete_through or 0) or now
    else:
        first_due = (feed.restarted_at or now) + feed.horizon * DAY
        since = feed.complete_through or feed.received_at or first_due
    return since if now - since > feed.overdue_after * DAY else None


def _unchanged(alert: Alert) -> Cause:
    return Cause(alert.detail, alert.version, alert.fields)


def _standard_error(metric: Metric) -> float:
    return float((metric.get("high") or 0) - (metric.get("low") or 0)) / (2 * Z)


def _training_error(version: Version) -> float:
    return _standard_error(version.report["metrics"]["auc"])
