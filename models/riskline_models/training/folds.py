"""Which rows each fit sees, and which rows judge it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskline_models.errors import TrainingError
from riskline_models.numeric import Floats, Integers, Mask
from riskline_models.splits import assign_folds

_FOLDS = 5
# A small table learns visibly less from four fifths of its rows, which would understate it.
_SMALL_TABLE, _SMALL_TABLE_FOLDS = 2_000, 10
# With this much held out, another fold would not change what anyone decides.
_ENOUGH_ROWS, _ENOUGH_EVENTS, _ENOUGH_GROUPS = 16_000, 2_000, 125
# From here a fold is so small a share that the evaluated fit serves as the model.
_HUGE_TABLE, _HUGE_TABLE_FOLDS = 1_000_000, 25
_LATEST_SHARE = 0.2
_FEWEST_OF_A_CLASS = 5


@dataclass(frozen=True)
class Folds:
    assignment: Integers
    """Each row's fold."""
    count: int
    runs: int
    """Folds below this number are held out in turn; the others are always trained on."""
    latest: Mask | None = None
    """In an evaluation by time, the rows that are reported on and that no fold trains on."""
    refit: bool = True

    def training(self, fold: int) -> Integers:
        others = self.assignment != fold
        return np.flatnonzero(others if self.latest is None else others & ~self.latest)

    def testing(self, fold: int) -> Integers:
        return np.flatnonzero(self.assignment == fold)

    @property
    def scored(self) -> Integers:
        """The rows that get an out-of-fold score."""
        return np.flatnonzero(self.assignment < self.runs)

    @property
    def reported(self) -> Integers:
        scored = self.scored
        return scored if self.latest is None else scored[self.latest[scored]]

    @property
    def overlap(self) -> float:
        """The share of a fold's training rows that are reported on."""
        return (self.runs - 1) / (self.count - 1) if self.latest is None else 0.0

    def cross_fits(
        self, y: Integers, groups: Integers | None, seed: int | None
    ) -> Iterator[tuple[Mask, Mask]]:
        """Yield masks over `scored`: rows to blend and calibrate on, and rows to apply that to."""
        scored = self.scored
        parts = self.assignment[scored]
        if self.runs < self.count:
            parts = assign_folds(y[scored], take(groups, scored), _FOLDS, seed)
        for part in np.unique(parts):
            own = parts == part
            if self.latest is None:
                yield ~own, own
            else:
                yield ~own & ~self.latest[scored], own & self.latest[scored]

    def describe(self) -> str:
        if self.latest is not None:
            return f"the latest {len(self.reported):,} rows, scored by models of the earlier rows"
        if self.runs == self.count:
            return f"{self.count}-fold cross-validation"
        held_out = f"{len(self.scored):,} held-out rows"
        return f"{held_out}: {self.runs} of the folds of a {self.count}-fold cross-validation"


def plan_folds(
    y: Integers, groups: Integers | None, times: Floats | None, seed: int | None
) -> Folds:
    """Choose the folds from the table's size, and deal the rows out to them."""
    rows, rarer = len(y), int(np.bincount(y, minlength=2).min())
    units = rows if groups is None else int(np.count_nonzero(np.bincount(groups)))
    share = max(_ENOUGH_ROWS / rows, _ENOUGH_EVENTS / rarer, _ENOUGH_GROUPS / units)
    is_huge = rows >= _HUGE_TABLE and share * _HUGE_TABLE_FOLDS <= 1 and times is None
    usual = _SMALL_TABLE_FOLDS if rows < _SMALL_TABLE else _FOLDS
    count = _HUGE_TABLE_FOLDS if is_huge else max(2, min(usual, units, rarer))
    runs = min(count, math.ceil(count * share))
    if times is None:
        folds = Folds(assign_folds(y, groups, count, seed), count, runs, refit=not is_huge)
    else:
        latest = _latest(times, y)
        assignment = assign_folds(y + 2 * latest, groups, count, seed)
        # A latest row can go to any fold, unless earlier rows of its group tie it to one.
        is_free = latest if groups is None else ~np.isin(groups, groups[~latest])
        assignment[is_free] %= runs
        folds = Folds(assignment, count, runs, latest)
    for fold in range(runs):
        if not np.bincount(y[folds.training(fold)], minlength=2).all():
            raise TrainingError(
                "One outcome occurs in a single row or group, so no split has it on both sides. "
                "Add rows, or choose a group_column with more groups."
            )
    return folds


def _latest(times: Floats, y: Integers) -> Mask:
    """Mark about the last fifth of the rows; rows of one moment stay together."""
    moments, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(moments) < 2:
        raise TrainingError("time_column has one value only, so no rows are later than the rest.")
    from_here_on = counts[::-1].cumsum()[::-1] / len(times)
    latest: Mask = times >= moments[1 + np.abs(from_here_on[1:] - _LATEST_SHARE).argmin()]
    for name, rows in (("latest", latest), ("earlier", ~latest)):
        others, events = np.bincount(y[rows], minlength=2)
        if min(others, events) < _FEWEST_OF_A_CLASS:
            raise TrainingError(
                f"The {name} rows by time_column hold {events} events and {others} non-events; "
                f"an evaluation by time needs {_FEWEST_OF_A_CLASS} of each. Leave out rows whose "
                "outcome is not known yet, or remove time_column."
            )
    return latest


def take(groups: Integers | None, rows: Integers) -> Integers | None:
    return None if groups is None else groups[rows]
