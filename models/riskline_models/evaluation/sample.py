"""Outcomes with their scores, and the one way in which an estimate gets its interval.

An estimate is a smooth function of the row weights. Its derivative by each weight, the row's
influence, gives its variance without resampling; adding influences up within a group first makes
that variance respect the groups. For the AUC this is DeLong's variance.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskline_models.numeric import Floats, Integers, Mask

Metric = dict[str, Any]
"""`value`, `low` and `high`; all three are None, with a `reason`, where it is undefined."""

Z = 1.959963984540054
# Student's quantile as a series in 1 / degrees of freedom, since SciPy is not at hand.
_STUDENT_SERIES = (Z, 2.37227, 2.82250, 2.55585, 1.58953, 1.406)


class Estimate(NamedTuple):
    value: float
    influence: Floats


class Ranking(NamedTuple):
    """The distinct scores from the highest down, and the weight of each class at each."""

    scores: Floats
    place: Integers
    """Each row's position in `scores`."""
    events: Floats
    others: Floats


class Sample:
    """`groups` are codes from 0. `weights`, one value a class, restore a stated prevalence."""

    def __init__(
        self,
        y: ArrayLike,
        scores: ArrayLike,
        groups: Integers | None = None,
        weights: Floats | None = None,
    ) -> None:
        self.y: Floats = np.asarray(y, dtype=np.float64)
        self.scores: Floats = np.asarray(scores, dtype=np.float64)
        if self.y.shape != self.scores.shape or not np.isfinite(self.scores).all():
            raise ValueError("every outcome needs one finite score")
        self.rows = len(self.y)
        self.events = int(self.y.sum())
        self.groups = groups
        self.is_weighted = weights is not None
        weights = np.ones(self.rows) if weights is None else weights
        self.weights: Floats = weights / weights.sum()
        self.prevalence = float(self.weights @ self.y)

    @property
    def has_both_outcomes(self) -> bool:
        return 0 < self.events < self.rows

    @cached_property
    def ranking(self) -> Ranking:
        negated, place = np.unique(-self.scores, return_inverse=True)
        events, others = (_sums(place, self.weights * side) for side in (self.y, 1 - self.y))
        return Ranking(-negated, place, events, others)

    @cached_property
    def units(self) -> int:
        """How many independent observations there are."""
        return self.rows if self.groups is None else int(np.count_nonzero(np.bincount(self.groups)))

    def take(self, rows: Mask | Integers) -> "Sample":
        groups = None if self.groups is None else self.groups[rows]
        weights = self.weights[rows] if self.is_weighted else None
        return Sample(self.y[rows], self.scores[rows], groups, weights)

    def with_scores(self, scores: ArrayLike) -> "Sample":
        return Sample(self.y, scores, self.groups, self.weights if self.is_weighted else None)

    def mean(self, values: Floats) -> Estimate:
        value = float(self.weights @ values)
        return Estimate(value, self.weights * (values - value))

    def variance(self, influence: Floats) -> float:
        """Return the variance, widened so that Z gives Student's interval when units are few."""
        if self.groups is not None:
            influence = _sums(self.groups, influence)
        freedom = max(self.units - 1, 1)
        student = sum(term / freedom**power for power, term in enumerate(_STUDENT_SERIES))
        return float(influence @ influence) * self.units / freedom * (student / Z) ** 2

    def interval(self, estimate: Estimate, floor: float = -math.inf) -> Metric:
        return normal_interval(estimate.value, self.variance(estimate.influence), floor)

    def share_interval(self, estimate: Estimate, count: int | None = None) -> Metric:
        variance = self.variance(estimate.influence)
        return wilson_interval(estimate.value, variance, min(count or self.rows, self.units))


def normal_interval(value: float, variance: float, floor: float = -math.inf) -> Metric:
    margin = Z * math.sqrt(variance)
    return {"value": value, "low": max(value - margin, floor), "high": value + margin}


def wilson_interval(value: float, variance: float, count: float) -> Metric:
    """Bound a share. One of exactly 0 or 1 shows no variance, so `count` sets its interval."""
    value = min(max(value, 0.0), 1.0)
    spread = value * (1 - value)
    pull = Z**2 * (variance / spread if spread > 1e-12 else 1 / count)
    centre = (value + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * spread + pull**2 / 4) / (1 + pull)
    low, high = max(centre - margin, 0.0), min(centre + margin, 1.0)
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def undefined(reason: str) -> Metric:
    return {"value": None, "low": None, "high": None, "reason": reason}


def _sums(codes: Integers, values: Floats) -> Floats:
    return np.asarray(np.bincount(codes, values), dtype=np.float64)
