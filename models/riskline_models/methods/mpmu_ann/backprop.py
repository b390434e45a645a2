"""One network's weights, its gradient, and Adam.

The weights are one vector: the first layer, the second, its biases, the output unit, then the
linear path. The inputs end in a constant 1, whose weights are the other biases.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskline_models.numeric import Integers, vector_kernel
from riskline_models.scorers.network import Network

Reals = NDArray[np.floating[Any]]


class Shape(NamedTuple):
    inputs: int
    """Counts the constant."""
    first: int
    second: int

    @property
    def size(self) -> int:
        return self.inputs * (self.first + 1) + (self.first + 2) * self.second

    def layers(self, weights: Reals) -> tuple[Reals, Reals, Reals, Reals, Reals]:
        return _layers(weights, *self)

    def export(self, members: Reals) -> Network:
        """Return the scorer of the mean log-odds of networks, one in each row of `members`."""
        layers = zip(*map(self.layers, members.astype(np.float64)), strict=True)
        first, second, biases, output, linear = map(np.array, layers)
        return Network(
            first=first.transpose(0, 2, 1).copy(),
            second=np.hstack([second, biases[:, None]]).transpose(0, 2, 1).copy(),
            output=output / len(members),
            linear=linear.mean(axis=0, keepdims=True),
        )


@vector_kernel
def _layers(
    weights: Reals, inputs: int, first: int, second: int
) -> tuple[Reals, Reals, Reals, Reals, Reals]:
    a = inputs * first
    b = a + first * second
    return (
        weights[:a].reshape(inputs, first),
        weights[a:b].reshape(first, second),
        weights[b : b + second],
        weights[b + second : b + 2 * second],
        weights[b + 2 * second :],
    )


@vector_kernel
def backpropagate(
    weights: Reals, X: Reals, y: Reals, keep_first: Reals, keep_second: Reals, gradient: Reals
) -> None:
    """Write the gradient of the mean cross-entropy.

    The dropout masks have a row for each row of `X`: 0 for a dropped unit, else its scale.
    """
    rows, inputs = X.shape
    first, second = keep_first.shape[1], keep_second.shape[1]
    w_first, w_second, w_biases, w_output, w_linear = _layers(weights, inputs, first, second)
    g_first, g_second, g_biases, g_output, g_linear = _layers(gradient, inputs, first, second)
    zero = X.dtype.type(0)

    hidden = np.dot(X, w_first)
    for row in range(rows):
        for unit in range(first):
            hidden[row, unit] = max(hidden[row, unit], zero) * keep_first[row, unit]
    upper = np.dot(hidden, w_second)
    for row in range(rows):
        for unit in range(second):
            upper[row, unit] = max(upper[row, unit] + w_biases[unit], zero) * keep_second[row, unit]
    errors, direct = np.dot(upper, w_output), np.dot(X, w_linear)
    for row in range(rows):
        errors[row] = (1 / (1 + np.exp(-errors[row] - direct[row])) - y[row]) / rows

    np.dot(errors, X, g_linear)
    np.dot(errors, upper, g_output)
    g_biases[:] = 0
    for row in range(rows):
        for unit in range(second):
            slope = errors[row] * w_output[unit] * keep_second[row, unit]
            upper[row, unit] = slope if upper[row, unit] > 0 else zero
            g_biases[unit] += upper[row, unit]
    np.dot(hidden.T, upper, g_second)
    slopes = np.dot(upper, w_second.T)
    for row in range(rows):
        for unit in range(first):
            slope = slopes[row, unit] * keep_first[row, unit]
            slopes[row, unit] = slope if hidden[row, unit] > 0 else zero
    np.dot(X.T, slopes, g_first)


@vector_kernel
def descend(
    state: Reals,
    steps: int,
    X: Reals,
    y: Reals,
    order: Integers,
    keep_starts: Integers,
    first: int,
    second: int,
    batch_size: int,
    keep: Reals,
    rates: Reals,
    penalties: Reals,
    averaging: float,
) -> int:
    """Take Adam's steps over the rows in `order`, and return the count of steps so far.

    The rows of `state` are the weights, their running average, and Adam's two moments. A batch's
    dropout masks are the stretch of `keep` that begins at its entry of `keep_starts`.
    """
    real = X.dtype.type
    weights, average, mean, square = state[0], state[1], state[2], state[3]
    gradient = np.empty_like(weights)
    batch = np.empty((batch_size, X.shape[1]), X.dtype)
    labels = np.empty(batch_size, X.dtype)
    count = -(-len(order) // batch_size)
    for number in range(count):
        # Batches of nearly equal size: a last one of a few rows would give a wild step.
        chosen = order[number * len(order) // count : (number + 1) * len(order) // count]
        rows = len(chosen)
        for row in range(rows):
            labels[row] = y[chosen[row]]
            source = X[chosen[row]]
            for column in range(len(source)):
                batch[row, column] = source[column]
        masks = keep[keep_starts[number] :]
        keep_first = masks[: rows * first].reshape(rows, first)
        keep_second = masks[rows * first : rows * (first + second)].reshape(rows, second)
        backpropagate(weights, batch[:rows], labels[:rows], keep_first, keep_second, gradient)
        steps += 1
        unbias = real(np.sqrt(1 - 0.999**steps) / (1 - 0.9**steps))
        share = real(max(averaging, 4 / (steps + 3)))
        for index in range(len(weights)):
            # The offset keeps the moments of dead units out of the slow subnormal range.
            slope = gradient[index] + penalties[index] * weights[index] + real(1e-12)
            mean[index] += real(0.1) * (slope - mean[index])
            square[index] += real(0.001) * (slope * slope - square[index])
            step = rates[index] * unbias * mean[index] / (np.sqrt(square[index]) + real(1e-7))
            weights[index] -= step
            average[index] += share * (weights[index] - average[index])
    return steps
