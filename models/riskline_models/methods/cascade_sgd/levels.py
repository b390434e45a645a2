"""Growing a cascade, a level at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskline_models.catalog.cascade_sgd import CascadeSgdParameters
from riskline_models.methods.cascade_sgd.polynomial import Polynomial, component_count
from riskline_models.methods.cascade_sgd.sgd import Singles, averaged_sgd, plain_sgd
from riskline_models.methods.columns import Rows, correlations
from riskline_models.numeric import Floats, Integers, sigmoid
from riskline_models.scorers.cascade import Cascade

# These bound a level's memory, and the cube that its PCA costs, on any table.
_MOST_CELLS = 80_000_000
_MOST_LINEAR_TERMS = 1000
_RANKING_CELLS = 4_000_000
_CHUNK_CELLS = 1 << 16
# A rare level's indicator, fully standardised, would all but escape the penalty.
_LEAST_DEVIATION = 0.2
_RAMP_FACTOR = 0.8
_LONE_WEIGHT = 0.3


class Setting(NamedTuple):
    prior_strength: float
    """The L2 penalty against the summed loss, which carries over to a larger sample."""
    variance_share: float


@dataclass(frozen=True)
class Level:
    """A fitted level: its quadratic form, and how it came about."""

    quadratic: Floats
    linear: Floats
    constant: float
    rows: int
    terms: int
    components: int
    alpha: float


@dataclass(frozen=True)
class Draft:
    """A level whose sample is scaled, expanded and reduced, and that lacks only its weights."""

    params: CascadeSgdParameters
    polynomial: Polynomial
    basis: Floats | None
    kept: Floats | None
    features: Singles
    y: Singles
    offsets: Singles

    def alpha(self, setting: Setting) -> float:
        return self.params.alpha or setting.prior_strength / len(self.y)

    def solve(self, setting: Setting) -> Floats:
        """Return the features' weights, with 0 for components past the setting's share."""
        width = self.features.shape[1]
        count = width - 1
        if self.kept is not None:
            count = component_count(self.kept, setting.variance_share)
        used = np.append(np.arange(count), width - 1)
        features = self.features if len(used) == width else self.features.take(used, axis=1)
        descend = averaged_sgd if self.params.averaged else plain_sgd
        weights = np.zeros(width)
        alpha = self.alpha(setting)
        weights[used] = descend(features, self.y, self.offsets, alpha, self.params.epochs)
        return weights


class Grower:
    """The levels so far, and what the next one learns from."""

    def __init__(self, rows: Rows, params: CascadeSgdParameters, rng: np.random.Generator) -> None:
        self.levels: list[Level] = []
        self._rows, self._params, self._rng = rows, params, rng
        self._order = rng.permutation(len(rows.y))
        self._ranking_rows = self._order[: _RANKING_CELLS // rows.width + 1]
        self._linear = np.arange(rows.width)
        if rows.width > _MOST_LINEAR_TERMS:
            strengths = correlations(rows.take(self._ranking_rows), rows.y[self._ranking_rows])
            self._linear = _strongest(strengths, _MOST_LINEAR_TERMS)
        self._paired = np.empty(0, dtype=np.int64)
        """Positions in `_linear`."""

    @property
    def next_is_linear(self) -> bool:
        return len(self.levels) < self._params.linear_levels

    @property
    def _next_corrects(self) -> bool:
        return bool(self.levels) and self._params.passes == "log_odds"

    def draft(self, variance_share: float) -> Draft:
        params, width, earlier = self._params, len(self._linear), len(self.levels)
        if earlier == params.linear_levels:
            self._paired = self._choose_paired()
        paired = np.append(self._paired, width + np.arange(0 if self.next_is_linear else earlier))
        sample, counts = self._sample(
            _MOST_CELLS // (2 * (width + earlier) + len(paired) ** 2 // 2)
        )
        inputs, offsets = self.inputs(self._rows.subset(sample))
        polynomial = Polynomial(*self._scaling(inputs), paired)
        basis = kept = None
        if variance_share < 1:
            head = slice(params.pca_rows)
            basis, kept = polynomial.principal_axes(inputs[:, head], counts[head], variance_share)
        features, y = polynomial.project(inputs, basis), self._rows.y[sample].astype(np.float32)
        if counts[-1] > 1:  # A row drawn twice has been expanded once.
            draws = self._rng.permutation(np.repeat(np.arange(len(sample)), counts))
            features, y, offsets = features.take(draws, axis=0), y[draws], offsets[draws]
        return Draft(params, polynomial, basis, kept, features, y, offsets)

    def add(self, draft: Draft, setting: Setting, weights: Floats) -> None:
        of_terms = weights if draft.basis is None else draft.basis @ weights
        quadratic, linear, constant = draft.polynomial.collapse(of_terms)
        linear[-1] += self._next_corrects
        sizes = len(draft.y), len(of_terms) - 1, int(np.count_nonzero(weights[:-1]))
        self.levels.append(Level(quadratic, linear, constant, *sizes, draft.alpha(setting)))

    def cascade(self) -> Cascade:
        count, width = len(self.levels), self._rows.width
        columns = np.append(self._linear, width + np.arange(count))
        paired = np.append(self._linear[self._paired], width + np.arange(count))
        paired = paired[: len(self.levels[-1].quadratic)]
        quadratic = np.zeros((count, len(paired), len(paired)))
        linear = np.zeros((count, width + count))
        for index, level in enumerate(self.levels):
            quadratic[index, : len(level.quadratic), : len(level.quadratic)] = level.quadratic
            linear[index, columns[: len(level.linear)]] = level.linear
        constant = np.array([level.constant for level in self.levels])
        return Cascade(paired, quadratic, linear, constant, self._params.passes)

    def inputs(self, rows: Rows) -> tuple[Singles, Singles]:
        """Return the next level's inputs, of shape (columns, rows), and its starting log-odds."""
        width, count = len(self._linear), len(rows.y)
        inputs = np.empty((width + len(self.levels), count), dtype=np.float32)
        cascade = self.cascade() if self.levels else None
        step = max(256, _CHUNK_CELLS // rows.width)
        for start in range(0, count, step):
            X = rows.take(np.arange(start, min(start + step, count)))
            chunk = inputs[:, start : start + step]
            chunk[:width] = X.T if width == rows.width else X.T[self._linear]
            if cascade is not None:
                chunk[width:] = cascade.passed_on(X)
        return inputs, inputs[-1].copy() if self._next_corrects else np.zeros(count, np.float32)

    def _sample(self, most: int) -> tuple[Integers, Integers]:
        """Return the next level's rows, in random order, and their ascending counts of draws."""
        params, count = self._params, len(self._order)
        if params.sampling == "bootstrap":
            size = min(most, max(2, round(params.sample_share * count)))
            counts = np.bincount(self._rng.integers(count, size=size)).astype(np.int16)
            drawn = np.argsort(counts, kind="stable")[-np.count_nonzero(counts) :]
            return self._order[drawn], counts[drawn]
        if params.sampling == "disjoint":
            rows = self._order[len(self.levels) % count :: params.levels][:most]
        else:
            rows = self._rng.permutation(count)[:most]
        return rows, np.ones(len(rows), dtype=np.int16)

    def _scaling(self, inputs: Singles) -> tuple[Floats, Floats]:
        if self._params.scaling == "max_abs":
            largest = np.maximum(inputs.max(axis=1), -inputs.min(axis=1)).astype(np.float64)
            return np.zeros(len(inputs)), 1 / np.where(largest > 1e-30, largest, 1)
        head = inputs[:, : len(self._ranking_rows)]
        factor = 1 / np.maximum(head.std(axis=1), _LEAST_DEVIATION).astype(np.float64)
        factor[np.flatnonzero(self._rows.is_ramp[self._linear])] = _RAMP_FACTOR
        factor[len(self._linear) :] = 1
        return head.mean(axis=1, dtype=np.float64), factor

    def _choose_paired(self) -> Integers:
        """Return the columns whose products best explain what the levels so far get wrong."""
        candidates = np.flatnonzero(~self._rows.is_ramp[self._linear])
        if len(candidates) <= self._params.max_paired:
            return candidates
        X, y = self._rows.take(self._ranking_rows), self._rows.y[self._ranking_rows]
        risks = sigmoid(self.cascade().log_odds(X)) if self.levels else np.full(len(y), y.mean())
        X = X[:, self._linear[candidates]]
        X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-100)
        # The score test of each product. The 1 keeps a cell of a few rows from looking strong.
        scores = (X.T * (y - risks)) @ X
        tests = scores**2 / (((X * X).T * (risks * (1 - risks))) @ (X * X) + 1)
        strengths = np.sort(tests, axis=1)[:, -3:].mean(axis=1)
        # Where no product stands out, columns that matter alone are the likeliest to interact.
        strengths += _LONE_WEIGHT * np.sqrt(len(y)) * correlations(X, y)
        return candidates[_strongest(strengths, self._params.max_paired)]


def _strongest(strengths: Floats, count: int) -> Integers:
    return np.sort(np.argsort(-strengths, kind="stable")[:count])
