"""Principal components, and the kernel machines that score them."""

from dataclasses import dataclass

import numpy as np

from riskline_models.numeric import Floats, vector_kernel
from riskline_models.scorers.base import Scorer, Step
from riskline_models.scorers.columns import Columns
from riskline_models.scorers.prototypes import squared_distance


@dataclass(frozen=True)
class Components(Step, kind="components"):
    """Encodes the columns, then gives `axes @ row + offsets`."""

    columns: Columns
    axes: Floats
    offsets: Floats

    def apply(self, X: Floats) -> Floats:
        return self.project(self.columns.apply(X))

    def project(self, encoded: Floats) -> Floats:
        return _project(encoded, self.axes, self.offsets)

    def validate(self, width: int) -> int:
        self.require(isinstance(self.columns, Columns), "columns")
        self.require_array("axes", np.float64, None, self.columns.validate(width))
        self.require_array("offsets", np.float64, len(self.axes))
        return len(self.axes)


@dataclass(frozen=True)
class Waves(Scorer, kind="waves"):
    """A plane plus a weighted sum of cosines: the random features of an RBF kernel."""

    frequencies: Floats
    phases: Floats
    weights: Floats
    slopes: Floats
    intercept: float

    def log_odds(self, X: Floats) -> Floats:
        return _add_waves(
            X, self.frequencies, self.phases, self.weights, self.slopes, self.intercept
        )

    def validate(self, width: int) -> None:
        self.require_array("frequencies", np.float64, None, width)
        self.require_array("phases", np.float64, len(self.frequencies))
        self.require_array("weights", np.float64, len(self.frequencies))
        self.require_array("slopes", np.float64, width)
        self.require(isinstance(self.intercept, float) and np.isfinite(self.intercept), "intercept")


@dataclass(frozen=True)
class SupportVectors(Scorer, kind="support_vectors"):
    """An exact RBF machine. Its vectors are training rows."""

    vectors: Floats
    weights: Floats
    gamma: float
    intercept: float

    def log_odds(self, X: Floats) -> Floats:
        return _add_bumps(X, self.vectors, self.weights, self.gamma, self.intercept)

    def validate(self, width: int) -> None:
        self.require_array("vectors", np.float64, None, width)
        self.require_array("weights", np.float64, len(self.vectors))
        self.require(isinstance(self.gamma, float) and 0 < self.gamma < np.inf, "gamma")
        self.require(isinstance(self.intercept, float) and np.isfinite(self.intercept), "intercept")


@vector_kernel
def _project(X: Floats, axes: Floats, offsets: Floats) -> Floats:
    result = np.empty((len(X), len(axes)))
    for row in range(len(X)):
        for axis in range(len(axes)):
            total = 0.0
            for column in range(X.shape[1]):
                total += X[row, column] * axes[axis, column]
            result[row, axis] = total + offsets[axis]
    return result


@vector_kernel
def _add_waves(
    X: Floats,
    frequencies: Floats,
    phases: Floats,
    weights: Floats,
    slopes: Floats,
    intercept: float,
) -> Floats:
    result = np.empty(len(X))
    for row in range(len(X)):
        total = intercept
        for column in range(len(slopes)):
            total += slopes[column] * X[row, column]
        angles = _project(X[row : row + 1], frequencies, phases)[0]
        for wave in range(len(weights)):
            total += weights[wave] * np.cos(angles[wave])
        result[row] = total
    return result


@vector_kernel
def _add_bumps(
    X: Floats, vectors: Floats, weights: Floats, gamma: float, intercept: float
) -> Floats:
    result = np.empty(len(X))
    for row in range(len(X)):
        total = intercept
        for vector in range(len(vectors)):
            total += weights[vector] * np.exp(-gamma * squared_distance(X[row], vectors[vector]))
        result[row] = total
    return result
