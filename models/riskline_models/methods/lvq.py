"""LVQ1 (Nugroho, Handoyo and Akri 2018, doi:10.11591/ijece.v8i1.pp333-343)."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from riskline_models.catalog.lvq import LVQParameters
from riskline_models.methods.base import Method
from riskline_models.methods.choosing import explained_share, merit, sample_rows
from riskline_models.methods.columns import TrainingColumns
from riskline_models.numeric import Floats, Integers, kernel
from riskline_models.scorers.base import Chain, Scorer
from riskline_models.scorers.prototypes import Prototypes, squared_distance
from riskline_models.splits import hold_out

_MAX_ROWS = 100_000
_ROWS_TO_CLUSTER = 5_000
_ROWS_PER_MEAN = 10
_CLUSTERING_ROUNDS = 8
_VALIDATION_SHARE = 0.25


class LVQClassifier(LVQParameters, Method):
    multiclass: ClassVar[bool] = True

    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        rng = np.random.default_rng(self.random_state)
        columns = TrainingColumns(
            X, y, self.code_counts_, self.scales, seed=self.random_state, groups=groups
        )
        rows = sample_rows(y, _MAX_ROWS, rng)
        Z, y, groups = columns.take(rows), y[rows], None if groups is None else groups[rows]
        self.validation_scores_ = self._try_sizes(Z, y, groups, rng)
        scores = self.validation_scores_
        self.size_ = max(scores, key=scores.__getitem__, default=min(self.sizes))
        self.prototypes_ = self._learn(Z, y, self.size_, rng)
        return Chain((columns.step,), self.prototypes_)

    def _try_sizes(
        self, Z: Floats, y: Integers, groups: Integers | None, rng: np.random.Generator
    ) -> dict[int, float]:
        held = hold_out(y, groups, _VALIDATION_SHARE, self.random_state)
        if len(self.sizes) == 1 or len(np.unique(y[~held])) < len(self.classes_):
            return {}
        models = {size: self._learn(Z[~held], y[~held], size, rng) for size in sorted(self.sizes)}
        return {
            size: merit(model.probabilities(Z[held]), y[held], self.scoring)
            for size, model in models.items()
        }

    def _learn(self, Z: Floats, y: Integers, size: int, rng: np.random.Generator) -> Prototypes:
        stretch = _relevance(Z, y) if self.weigh_columns else np.ones(Z.shape[1])
        stretched, counts = Z * stretch, np.bincount(y)
        centre, starts = stretched.mean(axis=0), []
        for label in range(len(counts)):
            members = rng.permutation(np.flatnonzero(y == label))[:_ROWS_TO_CLUSTER]
            share = max(1, size // len(counts))
            own = stretched[members]
            starts.append(own[:share] if self.start == "rows" else _means(own, share, centre))
        vectors = np.vstack(starts)
        labels = np.repeat(np.arange(len(counts)), [len(start) for start in starts])
        chances = 1 / (len(counts) * counts[y]) if self.balance else None
        order = rng.choice(len(y), self.steps * len(vectors), p=chances)
        train_codebook(vectors, labels, stretched, y, order, self.learning_rate)
        graded = self.output == "distances"
        model = Prototypes(vectors, labels, stretch, np.zeros(len(counts)), 1.0, graded)
        sharpness, biases = _fit_softmax(model.closeness(Z), y, with_biases=graded)
        return replace(model, sharpness=sharpness, biases=biases)

    @property
    def contains_training_rows(self) -> bool:
        """A prototype that starts at a row and seldom wins is still that row."""
        return self.start == "rows"

    def diagnostics(self) -> dict[str, Any]:
        measure = "AUC" if self.scoring == "auc" else "Hit ratio"
        table = {
            "title": "Codebook sizes tried",
            "columns": ["Size", measure],
            "rows": [list(pair) for pair in self.validation_scores_.items()],
            "note": "Measured on validation rows within the training rows.",
        }
        return {
            "facts": {"Prototypes": len(self.prototypes_.vectors)},
            "tables": [table] if self.validation_scores_ else [],
        }


@kernel
def train_codebook(
    vectors: Floats, labels: Integers, X: Floats, y: Integers, order: Integers, first_rate: float
) -> None:
    """Move the nearest vector toward each row of its own class, and away from any other."""
    for step in range(len(order)):
        row, winner, least = order[step], 0, np.inf
        for vector in range(len(vectors)):
            distance = squared_distance(X[row], vectors[vector])
            if distance < least:
                winner, least = vector, distance
        rate = first_rate * (1 - step / len(order))
        if labels[winner] != y[row]:
            rate = -rate
        for column in range(X.shape[1]):
            vectors[winner, column] += rate * (X[row, column] - vectors[winner, column])


def _relevance(Z: Floats, y: Integers) -> Floats:
    """Give each column a spread that grows with its correlation with the classes."""
    return np.asarray(explained_share(Z, y) ** 0.25 / np.maximum(Z.std(axis=0), 0.25))


def _means(rows: Floats, count: int, centre: Floats) -> Floats:
    """K-means on shuffled rows. Each mean takes in the table's centre, so none is a row."""
    means = rows[: max(1, min(count, len(rows) // _ROWS_PER_MEAN))]
    for _ in range(_CLUSTERING_ROUNDS):
        nearest = ((means**2).sum(axis=1) - 2 * rows @ means.T).argmin(axis=1)
        sizes = np.bincount(nearest)
        large = np.flatnonzero(sizes >= min(int(sizes.max()), _ROWS_PER_MEAN // 2))
        means = ((nearest == large[:, None]) @ rows + centre) / (sizes[large, None] + 1)
    return means


def _fit_softmax(closeness: Floats, y: Integers, with_biases: bool) -> tuple[float, Floats]:
    """Fit the probabilities to the real class balance. Without biases the nearest class wins."""
    truth = np.eye(closeness.shape[1])[y]
    spread = max(float(closeness.std(axis=0).mean()), 1e-3)
    scaled = closeness / spread

    def loss(values: Floats) -> tuple[float, Floats]:
        logs = log_softmax(values[0] * scaled + values[1:], axis=1)
        errors = np.exp(logs) - truth
        slopes = np.append((errors * scaled).sum() + values[0] / 10, errors.sum(axis=0))
        return (values[0] ** 2 / 20 - (logs * truth).sum()) / len(y), slopes / len(y)

    bounds = [(1e-3, None), *[(None, None) if with_biases else (0, 0)] * truth.shape[1]]
    best = minimize(loss, np.append(0.5, np.zeros(truth.shape[1])), jac=True, bounds=bounds).x
    return float(best[0] / spread), best[1:].copy()
