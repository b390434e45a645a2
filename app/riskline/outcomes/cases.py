"""Which of one record's predictions count, and what became of each."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Report(NamedTuple):
    """The columns of an `Outcome`."""

    anchor: float
    event: bool
    occurred_at: float | None
    received_at: float

    @property
    def time(self) -> float:
        return self.anchor if self.occurred_at is None else self.occurred_at


class Case(NamedTuple):
    first: int
    """The position of the prediction that counts."""
    last: int
    event: bool | None
    """None where nothing was reported."""


def find_cases(times: Sequence[float], reports: Sequence[Report], horizon: float) -> Iterator[Case]:
    """Split ascending prediction times into cases. Without a horizon, give infinity."""
    events = [report for report in reports if report.event]
    first, explained_to = 0, -math.inf
    while first < len(times):
        start, end = times[first], times[first] + horizon
        if any(max(explained_to, start - horizon) <= event.time < start for event in events):
            if horizon < math.inf:
                first = _after_pause(times, first + 1, horizon)
                explained_to = times[first - 1]
                continue
            # Only a date can show that a report is of something later than that event.
            reports = [r for r in reports if r.occurred_at is not None and r.time >= start]
        following = bisect_left(times, end, first + 1)
        own = [report for report in reports if report.event and start <= report.time < end]
        after = _after_pause(times, following, horizon) if own else following
        until = times[after] if after < len(times) else math.inf
        denials = [r for r in reports if not r.event and start <= min(r.anchor, r.time) < until]
        happened = any(not any(_corrects(denial, event) for denial in denials) for event in own)
        after = after if happened else following
        yield Case(first, after - 1, happened if happened or denials else None)
        first, explained_to = after, end


def _after_pause(times: Sequence[float], position: int, horizon: float) -> int:
    """Skip the predictions of a record that simply went on being scored after its event."""
    while position < len(times) and times[position] - times[position - 1] < horizon / 2:
        position += 1
    return position


def _corrects(denial: Report, event: Report) -> bool:
    """That nothing had happened by an earlier date does not contradict an event."""
    is_earlier = denial.occurred_at is not None and denial.occurred_at < event.time
    return denial.received_at > event.received_at and not is_earlier
