"""The maximum-likelihood fit by Newton-Raphson, and its tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats
from scipy.special import expit

from riskline_models.methods.logistic.design import Design, Term, deviance, level_term
from riskline_models.numeric import Floats, Integers, logit

MAX_LEVELS = 50
_MAX_COEFFICIENTS = 1000
_MAX_STEPS = 25
_MAX_SEPARATING_COLUMNS = 3
_TOLERANCE = 1e-7
_ALIASED = 1e-9
# A level whose rows all share one outcome is only small, unless chance makes that rarer than this.
_CHANCE = 1e-3
_RISK_GROUPS = 10


class NoEstimateError(Exception):
    """Maximum likelihood has no finite answer; the message says why."""


class _SeparationError(Exception):
    def __init__(self, column: int) -> None:
        self.column = column


@dataclass(frozen=True)
class Test:
    statistic: float
    freedom: int

    @property
    def p(self) -> float | None:
        return float(stats.chi2.sf(self.statistic, self.freedom)) if self.freedom > 0 else None


@dataclass(frozen=True)
class Estimate:
    """Arrays follow the design: the intercept, then each term's effects."""

    terms: list[Term]
    effects: Floats
    """A number's is the change over its whole range. 0 where it is aliased."""
    covariance: Floats
    inflation: Floats
    """The variance inflation factors; infinite where earlier terms determine this one."""
    wald: dict[int, Test]
    """By column, on all of its effects together."""
    likelihood_ratio: Test
    hosmer_lemeshow: Test
    steps: int
    is_clustered: bool
    separating: list[int]
    """Columns left out because they separate the classes."""


def estimate(
    X: Floats, y: Integers, groups: Integers | None, columns: Sequence[int], code_counts: Integers
) -> Estimate:
    """Fit `columns`, less the few that separate the classes."""
    terms, separating = [], []
    for column in columns:
        try:
            term = _term(X[:, column], y, column, code_counts[column])
        except _SeparationError:
            separating.append(column)
        else:
            terms += [term] * (term.size > 0)
    if (size := sum(term.size for term in terms)) > (limit := min(_MAX_COEFFICIENTS, len(y) // 2)):
        raise NoEstimateError(
            f"{size} coefficients are too many to test on {len(y)} rows, where the limit is "
            f"{limit}. Exclude some columns."
        )
    for _ in range(_MAX_SEPARATING_COLUMNS + 1):
        try:
            return _estimate(X, y, groups, terms, separating)
        except _SeparationError as error:
            separating.append(error.column)
            terms = [term for term in terms if term.column != error.column]
    raise NoEstimateError(
        "Perfect separation: the columns together split the classes, so no odds ratio is finite. "
        "Add rows, or exclude some columns."
    )


def _term(values: Floats, y: Integers, column: int, code_count: int) -> Term:
    """A line, or levels against the commonest. Levels that cannot have an estimate are pooled."""
    if not code_count:
        term = Term(column, np.unique([values.min(), values.max()]))
        positive, negative = values[y == 1], values[y == 0]
        if term.size and (positive.min() >= negative.max() or negative.min() >= positive.max()):
            raise _SeparationError(column)
        return term
    codes, rate = values.astype(np.intp), y.mean()
    sizes, events = np.bincount(codes, minlength=code_count), np.bincount(codes, y, code_count)
    is_mixed = (events > 0) & (events < sizes)
    chance = np.where(events > 0, rate, 1 - rate) ** sizes
    if (chance[~is_mixed] < _CHANCE / np.count_nonzero(sizes)).any():
        raise _SeparationError(column)
    by_size = np.argsort(-sizes, kind="stable")
    named = by_size[is_mixed[by_size]][:MAX_LEVELS]
    points = np.full(code_count, -1)
    points[np.append(named[:1], np.sort(named[1:]))] = np.arange(len(named))
    rest = points < 0
    points[rest] = len(named) if 0 < events[rest].sum() < sizes[rest].sum() else 0
    return level_term(column, points)


def _estimate(
    X: Floats, y: Integers, groups: Integers | None, terms: list[Term], separating: list[int]
) -> Estimate:
    design = Design(X, terms)
    inflation = _variance_inflation(design.gram(np.ones(len(y))))
    kept = np.isfinite(inflation)
    square = np.ix_(kept, kept)
    column_of = np.repeat([-1, *(term.column for term in terms)], np.diff([0, *design.starts]))
    effects, step = np.zeros(design.width), np.zeros(design.width)
    effects[0] = logit(y.mean(keepdims=True))[0]
    log_odds = np.full(len(y), effects[0])
    null = current = deviance(log_odds, y)
    steps, converged = 0, False
    while not converged and steps < _MAX_STEPS:
        risk = expit(log_odds)
        try:
            factor = linalg.cho_factor(design.gram(risk * (1 - risk))[square])
        except linalg.LinAlgError:
            break
        step[kept] = linalg.cho_solve(factor, design.sums(y - risk)[kept])
        change = design.times(step)
        converged = bool((np.abs(change) < _TOLERANCE * (1 + np.abs(log_odds))).all())
        while (reached := deviance(log_odds + change, y)) > current * (1 + 1e-12):
            step, change = step / 2, change / 2
        effects, log_odds, current, steps = effects + step, log_odds + change, reached, steps + 1
    if not converged:  # Under separation the steps never shrink, and point at its cause.
        raise _SeparationError(int(column_of[1 + np.abs(step[1:]).argmax()]))
    risk = expit(log_odds)
    inverse = linalg.cho_solve(factor, np.eye(kept.sum()))
    is_clustered = groups is not None and 1 < (count := len(np.unique(groups))) < len(y)
    if groups is not None and is_clustered:
        correction = count / (count - 1) * (len(y) - 1) / (len(y) - kept.sum())
        inverse = correction * inverse @ design.group_gram(y - risk, groups)[square] @ inverse
    covariance = np.zeros((design.width, design.width))
    covariance[square] = inverse
    wald = {}
    for term in terms:
        own = kept & (column_of == term.column)
        distance = effects[own] @ np.linalg.pinv(covariance[np.ix_(own, own)]) @ effects[own]
        wald[term.column] = Test(float(distance), int(own.sum()))
    return Estimate(
        terms=terms,
        effects=effects,
        covariance=covariance,
        inflation=inflation,
        wald=wald,
        likelihood_ratio=Test(max(null - current, 0.0), int(kept.sum()) - 1),
        hosmer_lemeshow=_hosmer_lemeshow(risk, y),
        steps=steps,
        is_clustered=is_clustered,
        separating=separating,
    )


def _variance_inflation(gram: Floats) -> Floats:
    """From the design's cross-products, by a Cholesky factor that skips aliased columns."""
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    spread = np.sqrt(np.diag(centred))
    correlation = centred / np.outer(spread, spread)
    factor = np.zeros_like(correlation)
    for index in range(len(factor)):
        rest = correlation[index:, index] - factor[index:, :index] @ factor[index, :index]
        if rest[0] > _ALIASED:
            factor[index:, index] = rest / np.sqrt(rest[0])
    kept = np.diag(factor) > 0
    inflation = np.full(len(factor), np.inf)
    inflation[kept] = np.diag(np.linalg.inv(correlation[np.ix_(kept, kept)]))
    return np.append(1.0, inflation)


def _hosmer_lemeshow(risk: Floats, y: Integers) -> Test:
    """Compare events with their expectation in tenths of risk; tied rows stay together."""
    edges = np.quantile(risk, np.arange(1, _RISK_GROUPS) / _RISK_GROUPS)
    group = np.unique(np.searchsorted(edges, risk), return_inverse=True)[1]
    sizes, expected = np.bincount(group), np.bincount(group, risk)
    variance = np.maximum(expected * (1 - expected / sizes), 1e-12)
    return Test(float(((np.bincount(group, y) - expected) ** 2 / variance).sum()), len(sizes) - 2)
