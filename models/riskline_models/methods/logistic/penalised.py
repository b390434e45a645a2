"""The ridge fit with smooth terms, whose strengths maximise the marginal likelihood.

Every coefficient has a normal prior. Each Newton step is followed by fixed-point updates of the
priors' variances, which need the Hessian alone, so choosing them costs no pass over the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from riskline_models.methods.logistic.design import Design, Term, deviance, export, level_term
from riskline_models.numeric import Floats, Integers, Mask, logit
from riskline_models.scorers.linear import Additive

_MAX_STEPS = 25
_MAX_JOINT_LEVELS = 64
_MAX_JOINT_EFFECTS = 700
_MAX_KNOTS = 24
_ROWS_FOR_KNOTS = 50_000
_FIRST_VARIANCE = 0.1
_SMALLEST_VARIANCE, _LARGEST_VARIANCE = 1e-9, 25.0
# How many coefficients' worth of belief ties a column's variance to that of the other columns.
_POOLING = 4.0
_CURVE_POOLING = 0.5
# A curve must raise the log marginal likelihood by this much, or the line stays straight.
_EVIDENCE_TO_BEND = 2.0
_DECAY = 1.5


@dataclass(frozen=True)
class PenalisedFit:
    scorer: Additive
    curved_columns: list[int]
    degrees_of_freedom: float


class _Priors:
    """Coefficients in blocks of one variance: a column's line or levels, or its curve."""

    def __init__(self, terms: Sequence[Term], X: Floats, ordinal: Mask, penalty: float | None):
        bases, sizes, curves, columns = [np.ones((1, 1))], [], [], []
        for term in terms:
            blocks = _blocks(term, X, ordinal[term.column])
            basis = np.hstack(blocks)
            bases.append(basis[1:] - basis[0])
            sizes += [block.shape[1] for block in blocks]
            curves += [False, True][: len(blocks)]
            columns += [term.column] * len(blocks)
        self.basis = sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, bases))))
        self.block_of = np.repeat(np.arange(len(sizes)), sizes)
        self.columns = np.array(columns, dtype=np.int64)
        self.is_curve = np.array(curves, dtype=np.bool_)
        self.is_free = self.is_curve | (penalty is None)
        self.variances = np.where(self.is_free, _FIRST_VARIANCE, 1 / (penalty or 1))

    @property
    def precisions(self) -> Floats:
        return np.append(0.0, 1 / self.variances[self.block_of])

    def update(self, mean: Floats, covariance: Floats) -> float:
        """Move the variances toward their optimum; return the effective degrees of freedom."""
        determined = np.maximum(1 - np.diag(covariance) * self.precisions, 0)[1:]
        counts = np.bincount(self.block_of, determined)
        squares = np.bincount(self.block_of, mean[1:] ** 2)
        for members, pooling in (~self.is_curve, _POOLING), (self.is_curve, _CURVE_POOLING):
            free = members & self.is_free
            shared = (squares[free].sum() + _FIRST_VARIANCE / 2) / (counts[free].sum() + 0.5)
            own = (squares[free] + pooling * shared) / (counts[free] + pooling)
            self.variances[free] = np.clip(own, _SMALLEST_VARIANCE, _LARGEST_VARIANCE)
        return 1 + float(counts.sum())

    def straighten(self, hessian: Floats, target: Floats) -> None:
        """Switch off the curves that the data do not call for, weakest first."""
        mean, covariance = _posterior(hessian, target, self.precisions)
        curves = {
            block: 1 + np.flatnonzero(self.block_of == block)
            for block in np.flatnonzero(self.is_curve)
        }

        def evidence(block: np.intp) -> float:
            own = curves[block]
            spread = covariance[np.ix_(own, own)]
            distance = mean[own] @ np.linalg.solve(spread, mean[own])
            return float(distance + np.linalg.slogdet(spread / self.variances[block])[1]) / 2

        for block in sorted(curves, key=evidence):
            if evidence(block) < _EVIDENCE_TO_BEND:
                # Conditioning on its absence lets a correlated column's curve take over.
                own = curves[block]
                gain = np.linalg.solve(covariance[np.ix_(own, own)], covariance[own]).T
                mean, covariance = mean - gain @ mean[own], covariance - gain @ covariance[own]
                self.variances[block], self.is_free[block] = _SMALLEST_VARIANCE, False


class _ManyLevels:
    """The effects of a column with too many levels for the joint Hessian, fitted in turn."""

    def __init__(self, X: Floats, column: int, code_count: int, penalty: float | None) -> None:
        self.term = level_term(column, np.arange(1, code_count + 1))
        self.codes = X[:, column].astype(np.intp)
        self.effects = np.zeros(code_count)
        self.is_free = penalty is None
        self.variance = _FIRST_VARIANCE if penalty is None else 1 / penalty
        self.degrees_of_freedom = 0.0

    def step(self, log_odds: Floats, y: Integers, row_weight: float) -> Floats:
        """Take a Newton step, and return what it adds to each row."""
        risk, size = expit(log_odds), len(self.effects)
        information = row_weight * np.bincount(self.codes, risk * (1 - risk), size)
        target = row_weight * np.bincount(self.codes, y - risk, size) + information * self.effects
        for _ in range(20):
            spread = 1 / (information + 1 / self.variance)
            self.degrees_of_freedom = float(information @ spread)
            if self.is_free:
                variance = ((target * spread) ** 2).sum() / (self.degrees_of_freedom + 1)
                self.variance = float(np.clip(variance, 1e-4, _LARGEST_VARIANCE))
        change = np.clip(target * spread - self.effects, -1, 1)
        self.effects += change
        return np.asarray(change[self.codes])


def fit_penalised(
    X: Floats,
    y: Integers,
    groups: Integers | None,
    *,
    columns: Sequence[int],
    code_counts: Integers,
    ordinal: Mask,
    penalty: float | None,
    smooth: bool,
) -> PenalisedFit:
    terms, large = _choose_terms(X, y, columns, code_counts, smooth)
    separate = [_ManyLevels(X, column, code_counts[column], penalty) for column in large]
    design, priors = Design(X, terms), _Priors(terms, X, ordinal, penalty)
    basis, row_weight = priors.basis, _row_weight(y, groups)
    mean = np.zeros(basis.shape[1])
    mean[0] = logit(y.mean(keepdims=True))[0]
    log_odds = np.full(len(y), mean[0])
    undecided, moved = bool(priors.is_curve.any()), np.inf
    for _ in range(_MAX_STEPS):
        risk = expit(log_odds)
        if moved > 0.05:  # After a short step the last Hessian still serves.
            hessian = basis.T @ (basis.T @ design.gram(row_weight * risk * (1 - risk))).T
        target = basis.T @ design.sums(row_weight * (y - risk)) + hessian @ mean
        settled = not undecided
        if undecided and moved < 0.1:
            priors.straighten(hessian, target)
            undecided = False
        for _ in range(2):
            freedom = priors.update(*_posterior(hessian, target, priors.precisions))
        precisions = priors.precisions
        step = linalg.cho_solve(linalg.cho_factor(hessian + np.diag(precisions)), target) - mean
        change = design.times(basis @ step)
        before = row_weight * deviance(log_odds, y) + precisions @ mean**2
        for _ in range(20):
            after = row_weight * deviance(log_odds + change, y) + precisions @ (mean + step) ** 2
            if after <= before * (1 + 1e-12):
                break
            step, change = step / 2, change / 2
        for levels in separate:
            change += levels.step(log_odds + change, y, row_weight)
        mean, log_odds = mean + step, log_odds + change
        moved = float(np.sqrt(np.mean(change**2)))
        if settled and moved < 0.003:
            break
    effects = np.concatenate([basis @ mean, *(levels.effects for levels in separate)])
    return PenalisedFit(
        export([*terms, *(levels.term for levels in separate)], effects, code_counts),
        priors.columns[priors.is_curve & priors.is_free].tolist(),
        freedom + sum(levels.degrees_of_freedom for levels in separate),
    )


def _posterior(hessian: Floats, target: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    covariance = linalg.inv(hessian + np.diag(precisions), assume_a="pos", check_finite=False)
    return covariance @ target, covariance


def _row_weight(y: Integers, groups: Integers | None) -> float:
    """Rows of one group that share their outcome are less evidence than as many strangers."""
    if groups is None:
        return 1.0
    centred = y - y.mean()
    spread = float(centred @ centred)
    return spread / max(spread, float((np.bincount(groups, centred) ** 2).sum()))


def _choose_terms(
    X: Floats, y: Integers, columns: Sequence[int], code_counts: Integers, smooth: bool
) -> tuple[list[Term], list[int]]:
    """Return the terms to fit jointly, and the columns of levels to fit one at a time."""
    lows, highs = X.min(axis=0), X.max(axis=0)
    varying = [column for column in columns if lows[column] < highs[column]]
    numbers = [column for column in varying if not code_counts[column]]
    terms, large, room = [], [], _MAX_JOINT_EFFECTS
    for column in sorted(set(varying) - set(numbers), key=lambda column: code_counts[column]):
        if code_counts[column] > min(_MAX_JOINT_LEVELS, room):
            large.append(column)
        else:
            terms.append(level_term(column, np.arange(code_counts[column])))
            room -= int(code_counts[column]) - 1
    events = min(y.sum(), len(y) - y.sum())
    knot_count = min(_MAX_KNOTS, int(1.5 * events ** (1 / 3)), room // max(len(numbers), 1))
    # Knots crowd toward the tails, where quantiles lie far apart.
    shares = (1 - np.cos(np.linspace(0, np.pi, max(knot_count, 2))[1:-1])) / 2
    for column in numbers:
        knots = [lows[column], highs[column]]
        if smooth and knot_count >= 4:
            knots += list(np.quantile(_sample(X, column), shares, method="nearest"))
        terms.append(Term(column, np.unique(knots)))
    return terms, large


def _sample(X: Floats, column: int) -> Floats:
    return X[:: 1 + len(X) // _ROWS_FOR_KNOTS, column]


def _blocks(term: Term, X: Floats, is_ordinal: bool) -> list[Floats]:
    """What each coefficient adds at each point: first the plain effects, then any curve."""
    points = term.size + 1
    if term.point_of_code is not None:
        if points == 2:
            return [np.array([[0.0], [np.sqrt(2)]])]
        trend = np.linspace(-2, 2, points)[:, None]
        return [np.hstack([np.eye(points), trend]) if is_ordinal else np.eye(points)]
    span = term.knots[-1] - term.knots[0]
    shares = (X[:, term.column] - term.knots[0]) / span
    is_flag = ((shares == 0) | (shares == 1)).all()  # Penalised like a column of two levels.
    line = (term.knots[:, None] - term.knots[0]) / span / (0.5**0.5 if is_flag else shares.std())
    if points == 2:
        return [line]
    orders = np.arange(1, points)
    return [line, np.cos(np.pi * np.outer(np.linspace(0, 1, points), orders)) / orders**_DECAY]
