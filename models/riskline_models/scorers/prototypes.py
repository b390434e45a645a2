"""Scoring by the distance to the nearest prototype of each class."""

from dataclasses import dataclass

import numpy as np

from riskline_models.numeric import Floats, Integers, vector_kernel
from riskline_models.scorers.base import Scorer

_FAR = 1e300


@dataclass(frozen=True)
class Prototypes(Scorer, kind="prototypes"):
    """A class's score is its bias, plus `sharpness` times its closeness; softmax follows."""

    vectors: Floats
    labels: Integers
    stretch: Floats
    """Rows are multiplied by this before they are compared with the vectors."""
    biases: Floats
    sharpness: float
    graded: bool
    """Closeness is minus the class's share of the squared distances; or else 1 for the nearest."""

    def closeness(self, X: Floats) -> Floats:
        return _closeness(X, self.vectors, self.labels, self.stretch, len(self.biases), self.graded)

    def log_odds(self, X: Floats) -> Floats:
        closeness = self.closeness(X)
        bias = self.biases[1] - self.biases[0]
        return np.asarray(self.sharpness * (closeness[:, 1] - closeness[:, 0]) + bias)

    def probabilities(self, X: Floats) -> Floats:
        if len(self.biases) == 2:
            return super().probabilities(X)
        scores = self.sharpness * self.closeness(X) + self.biases
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def validate(self, width: int) -> None:
        self.require_array("vectors", np.float64, None, width)
        self.require_array("stretch", np.float64, width)
        self.require_array("biases", np.float64, None)
        self.require_array("labels", np.int64, len(self.vectors), below=len(self.biases))
        self.require(2 <= len(self.biases) <= len(self.vectors), "classes")
        self.require(isinstance(self.sharpness, float) and np.isfinite(self.sharpness), "sharpness")
        self.require(isinstance(self.graded, bool), "graded")


@vector_kernel
def squared_distance(first: Floats, second: Floats) -> float:
    total = 0.0
    for column in range(len(first)):
        total += (first[column] - second[column]) ** 2
    return total


@vector_kernel
def _closeness(
    X: Floats, vectors: Floats, labels: Integers, stretch: Floats, classes: int, graded: bool
) -> Floats:
    result = np.full((len(X), classes), _FAR)
    stretched = np.empty(len(stretch))
    for row in range(len(X)):
        for column in range(len(stretch)):
            stretched[column] = X[row, column] * stretch[column]
        nearest = result[row]
        for vector in range(len(vectors)):
            distance = squared_distance(stretched, vectors[vector])
            if distance < nearest[labels[vector]]:
                nearest[labels[vector]] = distance
        total, least = 1 / _FAR, _FAR
        for distance in nearest:
            total, least = total + distance, min(least, distance)
        for label in range(classes):
            nearest[label] = -nearest[label] / total if graded else nearest[label] == least
    return result
