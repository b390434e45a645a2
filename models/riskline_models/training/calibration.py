"""Blend weights and the calibrator: two logistic regressions whose slopes stay positive."""

from typing import NamedTuple

import numpy as np

from riskline_models.numeric import Floats, Integers, logit, sigmoid
from riskline_models.scorers.calibrator import Calibrator

_KNOT_QUANTILES = (0.0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1.0)
_BINS_PER_PIECE = 64
# Standard deviations of the priors, on the logarithm of a slope.
_SLOPE_SPREAD, _WEIGHT_SPREAD = 1.0, 0.7
_BEND_SPREADS = (0.05, 0.25, 1.0)
# In log-evidence, what a freer line must gain over the one before it.
_BEND_COST = 1.0
_SMALLEST_WEIGHT = 0.08
_NARROWEST_PIECE = 1e-6
_FARTHEST = 7.0
# Scores with a larger standard deviation are expected to need shrinking to this one.
_WIDEST_LOG_ODDS = 3.0
_STEPS = 60


class _Line(NamedTuple):
    intercept: float
    slopes: Floats
    log_evidence: float


def fit_calibrator(raw: Floats, y: Integers) -> Calibrator:
    """Fit a rising line through a few knots to scores that were not fitted on their own rows.

    The line bends only as far as the rows support, and on noise it is nearly flat.
    """
    knots = _knots(raw, y)
    count = len(knots) - 1
    bins = np.interp(raw, knots, _BINS_PER_PIECE * np.arange(count + 1)).astype(np.int64)
    summed = (np.ones(len(y)), _targets(y), raw)
    rows, events, total = np.array([np.bincount(bins, terms) for terms in summed])
    used = rows > 0
    pieces = np.clip((total[used] / rows[used])[:, None], knots[:-1], knots[1:]) - knots[:-1]
    bends = np.diff(np.eye(count), axis=0)
    overall = 1 / (count * _SLOPE_SPREAD) ** 2
    expected = 1 / max(1.0, float(raw.std()) / _WIDEST_LOG_ODDS)
    lines = [
        _fit_line(pieces, events[used], rows[used], expected, bends.T @ bends / spread**2 + overall)
        for spread in _BEND_SPREADS
    ]
    merits = [line.log_evidence - _BEND_COST * place for place, line in enumerate(lines)]
    intercept, slopes, _ = lines[int(np.argmax(merits))]
    heights = intercept + np.cumsum([0.0, *(slopes * np.diff(knots))])
    # No row vouches for a score beyond the ends, so the line gets no steeper there.
    below, above = np.minimum(slopes[[0, -1]], min(1.0, float(np.ptp(heights))))
    return Calibrator(
        raw=np.array([knots[0] - 1, *knots, knots[-1] + 1]),
        calibrated=np.array([heights[0] - below, *heights, heights[-1] + above]),
    )


def prior_shift(y: Integers, prevalence: float | None) -> float:
    """Return the log-odds that move probabilities from these rows' event rate to the true one."""
    return 0.0 if prevalence is None else float(np.diff(logit(np.array([y.mean(), prevalence])))[0])


def fit_blend(scores: Floats, y: Integers) -> Floats:
    """Weigh columns of log-odds. Weights add up to 1 and stay equal unless the rows object."""
    kept = np.arange(scores.shape[1])
    shares = np.ones(1)
    while len(kept) > 1:
        precision = np.eye(len(kept)) / _WEIGHT_SPREAD**2
        line = _fit_line(scores[:, kept], _targets(y), np.ones(len(y)), 1 / len(kept), precision)
        if line.slopes.min() >= _SMALLEST_WEIGHT * line.slopes.sum():
            shares = line.slopes / line.slopes.sum()
            break
        kept = np.delete(kept, line.slopes.argmin())
    weights = np.zeros(scores.shape[1])
    weights[kept] = shares
    return weights


def _knots(raw: Floats, y: Integers) -> Floats:
    """Each class places half the knots, so that a rare one gets its share of them."""
    balance = 1.0 / np.bincount(y)[y]
    knots = np.quantile(raw, _KNOT_QUANTILES, weights=balance, method="inverted_cdf")
    knots = knots[np.diff(knots, prepend=-np.inf) > _NARROWEST_PIECE]
    return np.append(knots, knots + _NARROWEST_PIECE) if len(knots) == 1 else np.asarray(knots)


def _targets(y: Integers) -> Floats:
    """Platt's targets, which keep a fit finite when the scores separate the classes."""
    others, events = np.bincount(y, minlength=2)
    targets: Floats = np.where(y, (events + 1) / (events + 2), 1 / (others + 2))
    return targets


def _fit_line(
    columns: Floats, events: Floats, rows: Floats, expected: float, precision: Floats
) -> _Line:
    """Fisher scoring on an intercept and log-slopes that have a normal prior around `expected`."""
    centre = rows @ columns / rows.sum()
    design = np.vstack([np.ones(len(rows)), (columns - centre).T])
    penalty = np.pad(precision, (1, 0))

    def coefficients(point: Floats) -> Floats:
        return np.append(point[0], expected * np.exp(point[1:].clip(-_FARTHEST, _FARTHEST)))

    def loss(point: Floats) -> float:
        log_odds = coefficients(point) @ design
        misfit = rows @ np.logaddexp(0.0, log_odds) - events @ log_odds
        return float(misfit + point @ penalty @ point / 2)

    point = np.append(logit(events.sum(keepdims=True) / rows.sum()), np.zeros(len(centre)))
    best = loss(point)
    for _ in range(_STEPS):
        fitted = coefficients(point)
        p = sigmoid(fitted @ design)
        rate = np.append(1.0, fitted[1:])
        gradient = rate * (design @ (rows * p - events)) + penalty @ point
        information = (design * (rows * (p * (1 - p) + 1e-9))) @ design.T
        curvature = np.outer(rate, rate) * information + penalty
        step = np.linalg.solve(curvature, gradient)
        if step @ gradient < 1e-4:
            break
        step /= max(1.0, np.abs(step).max())
        while (trial := loss(point - step)) > best and np.abs(step).max() > 1e-9:
            step /= 2
        point, best = point - step, trial
    fitted = coefficients(point)
    occam = (np.linalg.slogdet(precision)[1] - np.linalg.slogdet(curvature)[1]) / 2
    return _Line(float(fitted[0] - centre @ fitted[1:]), fitted[1:], occam - best)
