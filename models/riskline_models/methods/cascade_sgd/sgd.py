"""Stochastic gradient descent on the log loss with an L2 penalty, one row at a time."""

import numpy as np
from numpy.typing import NDArray

from riskline_models.numeric import Floats, vector_kernel

Singles = NDArray[np.float32]

_TOLERANCE = 1e-3
_PATIENCE = 5
_LEAST_PLAIN_ROWS = 10_000
_AVERAGE_EVERY = 16
_AVERAGED_STEPS = 100_000
_LEAST_AVERAGED_EPOCHS = 3
# Guessing the curvature low makes steps long, which averaging forgives; short steps stall.
_CURVATURE_SHARE = 0.3


def plain_sgd(features: Singles, y: Singles, offsets: Singles, alpha: float, epochs: int) -> Floats:
    """Return weights for `features`, whose last is the constant 1; log-odds start at `offsets`.

    The step sizes and the stopping rule are those of scikit-learn's SGDClassifier.
    """
    # Steps shrink as 1 / (alpha * count). A short sample would stop while they are still wild.
    if (copies := int(min(1 / alpha, _LEAST_PLAIN_ROWS)) // len(y)) > 1:
        features = np.tile(features, (copies, 1))
        y, offsets = np.tile(y, copies), np.tile(offsets, copies)
    weights, total, penalties = _start(features, alpha)
    gains = np.full_like(weights, 1 / alpha)
    steps, best, stalled = alpha**-0.75, np.inf, 0
    for _ in range(epochs):
        margins = _epoch(features, y, offsets, weights, total, gains, penalties, steps)
        steps += len(y)
        loss = mean_loss(margins, y)
        stalled = stalled + 1 if loss > best - _TOLERANCE else 0
        best = min(best, loss)
        if stalled == _PATIENCE:
            break
    return weights.astype(np.float64)


def averaged_sgd(
    features: Singles, y: Singles, offsets: Singles, alpha: float, epochs: int
) -> Floats:
    """Like `plain_sgd`, with each weight's step set by the loss's curvature along it.

    Principal components are uncorrelated, so this is close to Newton's method, and a few passes
    reach the optimum. The result is the mean of the iterates, after a third of the passes.
    """
    weights, total, penalties = _start(features, alpha)
    rate = (y.sum() + 1) / (len(y) + 2)
    squares = np.einsum("ij,ij->j", features, features) / len(y)
    gains = 1 / (_CURVATURE_SHARE * rate * (1 - rate) * squares + penalties)
    # Starting the count here keeps the first steps from overshooting on a typical row.
    steps = 0.5 * float(gains @ squares)
    gains = gains.astype(np.float32)
    epochs = min(epochs, max(_LEAST_AVERAGED_EPOCHS, _AVERAGED_STEPS // len(y)))
    for epoch in range(epochs):
        if epoch == epochs // 3:
            total[:] = 0
        _epoch(features, y, offsets, weights, total, gains, penalties, steps)
        steps += len(y)
    return total / ((epochs - epochs // 3) * -(-len(y) // _AVERAGE_EVERY))


def mean_loss(log_odds: Singles, y: Singles) -> float:
    # Several times faster than np.logaddexp or np.log1p, which have no SIMD loop on AVX2.
    losses = np.log(1 + np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - log_odds * y
    return float(losses.mean())


def _start(features: Singles, alpha: float) -> tuple[Singles, Floats, Singles]:
    width = features.shape[1]
    penalties = np.full(width, alpha, dtype=np.float32)
    penalties[-1] = 0
    return np.zeros(width, dtype=np.float32), np.zeros(width), penalties


@vector_kernel
def _epoch(
    features: Singles,
    y: Singles,
    offsets: Singles,
    weights: Singles,
    total: Floats,
    gains: Singles,
    penalties: Singles,
    steps: float,
) -> Singles:
    """Make one pass, adding iterates to `total`; return each row's log-odds before its step."""
    margins = np.empty_like(y)
    one = np.float32(1)
    for row in range(len(y)):
        margin = offsets[row]
        for index in range(len(weights)):
            margin += features[row, index] * weights[index]
        margins[row] = margin
        error = one / (one + np.exp(-min(max(margin, np.float32(-30)), np.float32(30)))) - y[row]
        rate = np.float32(1 / (steps + row))
        for index in range(len(weights)):
            slope = error * features[row, index] + penalties[index] * weights[index]
            weights[index] -= rate * gains[index] * slope
        if row % _AVERAGE_EVERY == 0:
            for index in range(len(weights)):
                total[index] += weights[index]
    return margins
