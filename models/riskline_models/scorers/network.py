"""Small ReLU networks, averaged."""

from dataclasses import dataclass

import numpy as np

from riskline_models.numeric import Floats, kernel
from riskline_models.scorers.base import Scorer, Step
from riskline_models.scorers.lanes import BLOCK, load_block, multiply


@dataclass(frozen=True)
class UnitRows(Step, kind="unit_rows"):
    """Scales each row to a Euclidean length of 1. A row of zeros stays as it is."""

    def apply(self, X: Floats) -> Floats:
        return _unit_rows(X)

    def validate(self, width: int) -> int:
        return width


@dataclass(frozen=True)
class Network(Scorer, kind="network"):
    """The sum of several networks of two hidden layers, and of a linear model.

    The last column of each array of weights but `output` holds the biases.
    """

    first: Floats
    """Shape (networks, first width, inputs + 1)."""
    second: Floats
    """Shape (networks, second width, first width + 1)."""
    output: Floats
    """Shape (networks, second width)."""
    linear: Floats
    """Shape (1, inputs + 1)."""

    def log_odds(self, X: Floats) -> Floats:
        return _forward(X, self.first, self.second, self.output, self.linear)

    def validate(self, width: int) -> None:
        self.require_array("first", np.float64, None, None, width + 1)
        self.require(self.first.size, "first")
        networks, first_width, _ = self.first.shape
        self.require_array("second", np.float64, networks, None, first_width + 1)
        self.require_array("output", np.float64, networks, self.second.shape[1])
        self.require_array("linear", np.float64, 1, width + 1)


@kernel
def _unit_rows(X: Floats) -> Floats:
    result = np.empty(X.shape)
    for row in range(len(X)):
        squares = 0.0
        for value in X[row]:
            squares += value * value
        length = np.sqrt(squares) if squares > 0 else 1.0
        for column in range(X.shape[1]):
            result[row, column] = X[row, column] / length
    return result


@kernel
def _forward(X: Floats, first: Floats, second: Floats, output: Floats, linear: Floats) -> Floats:
    result = np.empty(len(X))
    lanes = min(len(X), BLOCK)
    inputs, hidden = np.ones((first.shape[2], lanes)), np.ones((second.shape[2], lanes))
    upper, total = np.empty((second.shape[1], lanes)), np.empty((1, lanes))
    for start in range(0, len(X), BLOCK):
        records = load_block(inputs, X, start)
        multiply(total, linear, inputs, records)
        for network in range(len(first)):
            multiply(hidden, first[network], inputs, records)
            for unit in range(first.shape[1]):
                for record in range(records):
                    hidden[unit, record] = max(hidden[unit, record], 0.0)
            multiply(upper, second[network], hidden, records)
            for unit in range(len(upper)):
                weight = output[network, unit]
                for record in range(records):
                    total[0, record] += weight * max(upper[unit, record], 0.0)
        for record in range(records):
            result[start + record] = total[0, record]
    return result
