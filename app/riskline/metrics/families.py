"""The metrics of one scrape. Labels hold routes and model names, never what a caller sent."""

import time
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from sqlalchemy import func, select

from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.database import OUTAGES, now
from riskline.jobs.tables import Job, JobState
from riskline.metrics.counts import BUCKETS, Counts
from riskline.predictions.tables import inbox
from riskline.registry.champions import Champions

_TIME_DIGITS = 13


class Scrape:
    def __init__(self, context: Context, caller: Caller) -> None:
        self._context = context
        self._caller = caller

    def collect(self) -> Iterator[Metric]:
        yield from self._traffic()
        yield from self._champions()
        try:
            stored = list(self._stored())
        except OUTAGES:
            stored = []
        yield GaugeMetricFamily("riskline_database_up", "1 if it answers", float(bool(stored)))
        yield from stored

    def _traffic(self) -> Iterator[Metric]:
        requests, records = self._context.service(Counts).totals()
        durations = HistogramMetricFamily(
            "riskline_request_seconds", "Requests", labels=["method", "route", "status"]
        )
        edges = [*map(str, BUCKETS), "+Inf"]
        for labels, (*cells, seconds) in sorted(requests.items()):
            buckets = list(zip(edges, accumulate(cells), strict=True))
            durations.add_metric(list(map(str, labels)), buckets, seconds)
        scored = CounterMetricFamily(
            "riskline_records",
            "Records in requests, scored or refused",
            labels=["model", "version", "source", "result"],
        )
        for names, count in sorted(records.items()):
            if self._caller.sees(names[0]):
                scored.add_metric(list(map(str, names)), count)
        yield from (durations, scored)

    def _champions(self) -> Iterator[Metric]:
        champions = self._context.service(Champions)
        numbers = {name: served.version for name, served in champions.serving.items()}
        family = GaugeMetricFamily(
            "riskline_champion_version", "0 if it cannot be loaded", labels=["model"]
        )
        for name, number in (numbers | dict.fromkeys(champions.broken, 0)).items():
            if self._caller.sees(name):
                family.add_metric([name], number)
        yield family

    def _stored(self) -> Iterator[Metric]:
        with self._context.database.read() as session:
            states = dict(
                session.execute(select(Job.state, func.count()).group_by(Job.state)).all()
            )
            queued = select(func.min(Job.created_at)).where(Job.state == JobState.QUEUED)
            waiting_since = session.scalar(queued)
        with self._context.inbox.read() as session:
            oldest = session.scalar(select(func.min(inbox.c.newest)))
        jobs = GaugeMetricFamily("riskline_jobs", "Jobs by state", labels=["state"])
        for state in JobState:
            jobs.add_metric([state], states.get(state, 0))
        yield jobs
        wait = (now() - waiting_since).total_seconds() if waiting_since else 0
        yield GaugeMetricFamily("riskline_queue_wait_seconds", "Of the oldest queued job", wait)
        lag = time.time() - int(oldest[:_TIME_DIGITS], 16) / 1e6 if oldest else 0
        yield GaugeMetricFamily("riskline_log_lag_seconds", "Of the oldest unindexed entry", lag)
