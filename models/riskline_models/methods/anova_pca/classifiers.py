"""The classifiers that judge a set of components, and then score it."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from riskline_models.methods.choosing import sample_rows
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Scorer
from riskline_models.scorers.components import SupportVectors, Waves
from riskline_models.scorers.forest import Forest

# The exact SVM's time grows with the square of the rows, and its size with the rows.
MAX_EXACT_ROWS = 20_000
_BLOCK_ROWS = 10_000
# Both chosen by cross-validation on eight public tables.
_GAMMA = 0.5
_RIDGE = 4.0


class Classifier(Protocol):
    def bootstrap(self, Z: Floats, y: Integers, draws: list[Integers]) -> Iterator[Floats]:
        """For each draw (how often it holds each row), score the classes of the rows left out."""

    def fit(self, Z: Floats, y: Integers) -> Scorer:
        """Fit two classes on all rows."""


class Tree:
    def __init__(self, min_leaf: int, seed: int | None) -> None:
        self._tree = DecisionTreeClassifier(min_samples_leaf=min_leaf, random_state=seed)

    def bootstrap(self, Z: Floats, y: Integers, draws: list[Integers]) -> Iterator[Floats]:
        for counts in draws:
            yield self._tree.fit(Z, y, sample_weight=counts).predict_proba(Z[counts == 0])

    def fit(self, Z: Floats, y: Integers) -> Scorer:
        tree = self._tree.fit(Z, y).tree_
        splits = tree.children_left >= 0
        pairs = np.column_stack([tree.children_left[splits], tree.children_right[splits]])
        order = np.append(0, pairs)  # Siblings side by side, and after their parent.
        return Forest(
            roots=np.zeros(1, dtype=np.uint32),
            children=np.where(splits, 2 * np.cumsum(splits) - 1, 0)[order].astype(np.uint32),
            columns=np.maximum(tree.feature, 0)[order, None].astype(np.uint32),
            weights=np.ones((len(order), 1), dtype=np.float32),
            cuts=tree.threshold[order].astype(np.float32),
            values=tree.value[order, 0, 1:].astype(np.float32),
        )


class ExactSVM:
    def __init__(self, cost: float, seed: int | None) -> None:
        self._cost, self._seed = cost, seed

    def bootstrap(self, Z: Floats, y: Integers, draws: list[Integers]) -> Iterator[Floats]:
        for counts in draws:
            drawn = counts > 0
            machine = SVC(C=self._cost).fit(Z[drawn], y[drawn], sample_weight=counts[drawn])
            margins = machine.decision_function(Z[~drawn])
            yield margins if margins.ndim == 2 else np.column_stack([-margins, margins])

    def fit(self, Z: Floats, y: Integers) -> Scorer:
        rows = sample_rows(y, MAX_EXACT_ROWS, np.random.default_rng(self._seed))
        gamma = float(1 / (Z.shape[1] * (Z[rows].var() or 1)))
        machine = SVC(C=self._cost, gamma=gamma).fit(Z[rows], y[rows])
        weights, intercept = machine.dual_coef_[0].copy(), float(machine.intercept_[0])
        return SupportVectors(machine.support_vectors_.copy(), weights, gamma, intercept)


class RandomFeatureSVM:
    """A least-squares SVM on the components and on random cosines of them: one linear solve."""

    def __init__(self, cost: float, features: int, seed: int | None) -> None:
        self._cost, self._features, self._seed = cost, features, seed

    def bootstrap(self, Z: Floats, y: Integers, draws: list[Integers]) -> Iterator[Floats]:
        features, targets = _Features(Z, self._features, self._seed).of(Z), np.eye(y.max() + 1)[y]
        for counts in draws:
            drawn = counts > 0
            root = np.sqrt(counts[drawn])[:, None]
            weighted = features[drawn] * root
            weights = self._solve(weighted.T @ weighted, weighted.T @ (targets[drawn] * root))
            yield features[~drawn] @ weights

    def fit(self, Z: Floats, y: Integers) -> Scorer:
        features = _Features(Z, self._features, self._seed)
        width = 1 + Z.shape[1] + self._features
        gram, moments = np.zeros((width, width)), np.zeros(width)
        for first in range(0, len(Z), _BLOCK_ROWS):
            block = features.of(Z[first : first + _BLOCK_ROWS])
            gram += block.T @ block
            moments += y[first : first + _BLOCK_ROWS] @ block
        weights = self._solve(gram, moments)
        rows = sample_rows(y, 2 * _BLOCK_ROWS, np.random.default_rng(self._seed))
        margins = features.of(Z[rows]) @ weights
        spread = max(float(margins.std()), 1e-6)
        link = LogisticRegression().fit(margins[:, None] / spread, y[rows])
        weights *= link.coef_[0, 0] / spread
        weights[0] += link.intercept_[0]
        return features.export(weights)

    def _solve(self, gram: Floats, moments: Floats) -> Floats:
        ridge = np.append(0.0, np.full(len(gram) - 1, _RIDGE / self._cost))
        return np.asarray(linalg.cho_solve(linalg.cho_factor(gram + np.diag(ridge)), moments))


class _Features:
    """A constant, the components, and cosines whose products average to the RBF kernel."""

    def __init__(self, Z: Floats, count: int, seed: int | None) -> None:
        rng = np.random.default_rng(seed)
        self._scale = float(1 / np.sqrt(Z.var(axis=0).sum() or 1))
        self._phases = rng.uniform(0, 2 * np.pi, count)
        directions = rng.standard_normal((Z.shape[1], count)).T
        self._frequencies = np.ascontiguousarray(directions * self._scale * np.sqrt(2 * _GAMMA))
        self._height = np.sqrt(2 / count)

    def of(self, Z: Floats) -> Floats:
        # NumPy's cosine is several times faster in single precision, which is enough to fit on.
        waves = np.cos((Z @ self._frequencies.T + self._phases).astype(np.float32))
        return np.column_stack([np.ones(len(Z)), Z * self._scale, waves * self._height])

    def export(self, weights: Floats) -> Waves:
        slopes, heights = np.split(weights[1:], [self._frequencies.shape[1]])
        return Waves(
            frequencies=self._frequencies,
            phases=self._phases,
            weights=heights * self._height,
            slopes=slopes * self._scale,
            intercept=float(weights[0]),
        )
