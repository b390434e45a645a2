"""The monitoring answer for one model, and an overview of all."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session, defer

from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.database import OUTAGES
from riskline.monitoring import performance
from riskline.monitoring.alerts import AlertView, open_alerts, select_alerts
from riskline.monitoring.drift import (
    describe_fields,
    latest_window,
    measure_shifts,
    stability_index,
)
from riskline.monitoring.reference import Reference, References, unpack
from riskline.monitoring.schemas import (
    Drift,
    Monitoring,
    Overview,
    Performance,
    Period,
    PeriodFigures,
    Scope,
    Scores,
    VersionFigures,
)
from riskline.monitoring.tables import Tally
from riskline.monitoring.tallying import last_stretches
from riskline.outcomes.labelling import settle, sweep_some
from riskline.outcomes.policy import DAY, get_policy
from riskline.outcomes.tables import LabelCount
from riskline.outcomes.versions import LogReader
from riskline.predictions.entries import first_id_at
from riskline.predictions.indexing import index_some
from riskline.predictions.tables import inbox
from riskline.registry.tables import Version
from riskline.registry.versions import get_champion, get_model, get_version, visible_models
from riskline_models.evaluation import metrics
from riskline_models.evaluation.curves import calibration_curve
from riskline_models.evaluation.sample import Sample
from riskline_models.numeric import Integers
from riskline_models.spelling import EPOCH

OVERVIEW_DAYS = 30
_CATCH_UP_SECONDS = 0.6
_SECONDS_PER_LABEL = 4e-6


def summarise(context: Context, model: str, scope: Scope | None = None) -> Monitoring:
    scope = scope or Scope()
    first, last = (scope.since or date.min).toordinal(), (scope.until or date.max).toordinal()
    first, last = first - EPOCH, last - EPOCH
    is_up_to_date = _catch_up(context, model, wait=scope.wait)
    with context.database.read() as session:

        def in_scope(table: Any) -> list[Any]:
            query = select(table).where(table.model == model, table.day.between(first, last))
            if scope.version:
                query = query.where(table.version == scope.version)
            return list(session.scalars(query.order_by(table.day)))

        version = (
            get_version(session, model, scope.version)
            if scope.version
            else get_champion(session, model)
        )
        tallies, counts = in_scope(Tally), [row for row in in_scope(LabelCount) if row.labels]
        span = first_id_at(first * DAY), first_id_at((last + 1) * DAY)
        labelled = performance.load_period(
            session, model, {row.version for row in counts}, *span, sum(c.labels for c in counts)
        )
        days = [row.day for row in (*tallies, *counts)] or [0]
        period = scope.period or _suitable_period(max(days) - min(days))
        by_version = _split(tallies, counts, labelled, lambda versions, _: versions)
        by_period = _split(tallies, counts, labelled, lambda _, days: _period_starts(days, period))
        answer = Monitoring(
            model=model,
            version=version.number if version else None,
            up_to_date=is_up_to_date,
            predictions=sum(tally.predictions for tally in tallies),
            refused=sum(tally.refused for tally in tallies),
            refused_by_field=sum((Counter(tally.refusals) for tally in tallies), Counter()),
            scores=None,
            drift=Drift(),
            performance=_performance(session, version, counts, labelled),
            versions=[VersionFigures(version=key, **row) for key, row in by_version.items()],
            period=period,
            series=[
                PeriodFigures(start=date.fromordinal(key + EPOCH), **row)
                for key, row in by_period.items()
            ],
            feed=get_policy(session, model),
            alerts=[AlertView.model_validate(alert) for alert in open_alerts(session, model)],
        )
        if version and (
            reference := context.service(References).find(session, model, version.number)
        ):
            own = [tally for tally in tallies if tally.version == version.number]
            whole = _add_series_drift(answer, reference, own)
            latest = latest_window(last_stretches(session, model, version.number))
            answer.drift = judge(
                version, reference, whole if scope.since or scope.until else latest
            )
            answer.scores = _scores(reference, whole[0]) if whole else None
        return answer


def judge(version: Version, reference: Reference, window: tuple[Integers, int] | None) -> Drift:
    if not reference.histograms:
        return Drift(reference="This version's report holds no training distribution.")
    rows = f"Measured against the {reference.histograms[0]['rows']:,} rows"
    against = f"{rows} that version {version.number} was trained or last recalibrated on."
    if version.starter:
        against = (
            f"{rows} of public data that this starter was trained on. Your population is "
            "expected to differ: validate the starter on your own data, and recalibrate it."
        )
    if window is None:
        return Drift(reference=against)
    counts, records = window
    shifts = measure_shifts(reference, counts[None], [records])
    return Drift(
        status=shifts.status(0),
        reference=against,
        records=records,
        independent_records=round(shifts.independent[0]),
        fields=describe_fields(reference, counts, shifts),
    )


def overview(session: Session, caller: Caller) -> list[Overview]:
    """Return every visible model's traffic and open alerts, in three queries."""
    first = int(time.time() // DAY) - OVERVIEW_DAYS + 1
    found = {
        name: Overview(model=name, predictions=0, refused=0, daily=[0] * OVERVIEW_DAYS, alerts=[])
        for name in (row.name for row in session.scalars(visible_models(caller)))
    }
    recent = select(Tally).where(Tally.day.between(first, first + OVERVIEW_DAYS - 1))
    for tally in session.scalars(recent.options(defer(Tally.counts))):
        if one := found.get(tally.model):
            one.predictions += tally.predictions
            one.refused += tally.refused
            one.daily[tally.day - first] += tally.predictions
    for alert in session.scalars(select_alerts(state="open")):
        if one := found.get(alert.model):
            one.alerts.append(AlertView.model_validate(alert))
    return list(found.values())


def _catch_up(context: Context, model: str, *, wait: bool) -> bool:
    """Count what was just sent, for as long as the answer can afford. Return whether all was."""
    with context.database.read() as session:
        get_model(session, model)
        labels = session.scalar(
            select(func.sum(LabelCount.labels)).where(LabelCount.model == model)
        )
    if wait:
        settle(context, model)
        return True
    patience = (
        _CATCH_UP_SECONDS - min(int(labels or 0), performance.MOST_CASES) * _SECONDS_PER_LABEL
    )
    deadline, done = time.monotonic() + patience, threading.Event()
    earlier = select(inbox.c.newest).where(inbox.c.oldest < first_id_at(time.time())).limit(1)

    def step() -> bool:
        with context.inbox.read() as session:
            is_waiting = session.scalar(earlier) is not None
        if is_waiting:
            index_some(context)
        return is_waiting or sweep_some(context, model)

    def work() -> None:
        with suppress(*OUTAGES):
            while time.monotonic() < deadline:
                if not step():
                    done.set()
                    return

    # On a thread, because a step may wait long for the database's writer.
    threading.Thread(target=work, daemon=True).start()
    return done.wait(patience)


def _suitable_period(days: int) -> Period:
    return "day" if days <= 92 else "week" if days <= 366 else "month"


def _period_starts(days: Integers, period: Period) -> Integers:
    if period == "month":
        return (
            days.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]").view(int)
        )
    return days - (days + 3) % 7 if period == "week" else days  # 1970 began on a Thursday.


def _grouped(rows: Sequence[Any], key: Callable[[Integers, Integers], Integers]) -> dict[int, Any]:
    versions, days = np.array([(row.version, row.day) for row in rows], np.int64).reshape(-1, 2).T
    groups = defaultdict(list)
    for row, own in zip(rows, key(versions, days).tolist(), strict=True):
        groups[own].append(row)
    return groups


def _split(
    tallies: Sequence[Tally],
    counts: Sequence[LabelCount],
    labelled: performance.Labelled,
    key: Callable[[Integers, Integers], Integers],
) -> dict[int, dict[str, Any]]:
    """Return `Figures` for each value of a function of the version and the day."""
    served, judged = _grouped(tallies, key), _grouped(counts, key)
    keys = key(labelled.versions, labelled.days)
    return {
        own: _figures(served[own], judged[own], labelled.take(np.flatnonzero(keys == own)))
        for own in sorted({*served, *judged})
    }


def _figures(tallies: list[Tally], counts: list[LabelCount], sample: Sample) -> dict[str, Any]:
    predictions = sum(tally.predictions for tally in tallies)
    total = sum(tally.probability_sum for tally in tallies)
    return {
        "predictions": predictions,
        "refused": sum(tally.refused for tally in tallies),
        "mean_probability": total / predictions if predictions else None,
        "outcomes": sum(row.labels for row in counts),
        "events": sum(row.events for row in counts),
        "auc": metrics.auc(sample),
        "predicted_rate": float(sample.scores.mean()) if sample.rows else None,
        "observed_rate": metrics.prevalence(sample),
    }


def _performance(
    session: Session,
    version: Version | None,
    counts: Sequence[LabelCount],
    labelled: performance.Labelled,
) -> Performance:
    sample, subgroups = labelled.sample, []
    if version and sample.rows:
        reader = LogReader(session, version.model, version.number)
        threshold = version.cuts["threshold"]
        subgroups = performance.measure_subgroups(reader, labelled, version.number, threshold)
    return Performance(
        outcomes=sum(row.labels for row in counts),
        events=sum(row.events for row in counts),
        measured_on=sample.rows,
        training_auc=version.auc if version else None,
        calibration=calibration_curve(sample) if sample.rows else None,
        subgroups=subgroups,
        **performance.measure(sample),
    )


def _add_series_drift(
    answer: Monitoring, reference: Reference, tallies: Sequence[Tally]
) -> tuple[Integers, int] | None:
    """Fill in each period's drift, and return the counts and records of all periods together."""
    if not tallies or not reference.histograms:
        return None
    periods = _grouped(tallies, lambda _, days: _period_starts(days, answer.period))
    counts = np.array([sum(unpack(tally.counts) for tally in own) for own in periods.values()])
    records = [sum(tally.predictions + tally.refused for tally in own) for own in periods.values()]
    shifts = measure_shifts(reference, counts, records)
    points = {point.start.toordinal() - EPOCH: point for point in answer.series}
    for row, (start, drifted) in enumerate(zip(periods, shifts.drifted, strict=True)):
        point = points[start]
        point.drift = shifts.status(row)
        point.drifted_fields = [reference.schema.names[at] for at in np.flatnonzero(drifted)]
        point.largest_psi = None if point.drift == "too_few" else float(shifts.psi[row].max())
    return counts.sum(axis=0), sum(records)


def _scores(reference: Reference, counts: Integers) -> Scores | None:
    histogram, served = reference.histograms[-1], counts[reference.places[-1]][:-2]
    if not served.any():
        return None
    live = served / served.sum()
    psi = float(stability_index(np.array(histogram["shares"]), live))
    return Scores(
        edges=histogram["edges"], training=histogram["shares"], live=live.tolist(), psi=psi
    )
