"""Choosing the number of levels, and each one's penalty and share of variance."""

import numpy as np

from riskline_models.catalog.cascade_sgd import CascadeSgdParameters
from riskline_models.methods.cascade_sgd.levels import Grower, Setting
from riskline_models.methods.cascade_sgd.sgd import mean_loss
from riskline_models.methods.columns import Rows
from riskline_models.numeric import Floats

_LINEAR_SHARES = (0.999,)
_QUADRATIC_SHARES = (0.99, 0.9)
# Prior strengths are powers of 3. A correction to an earlier level needs a stronger one.
_POWERS = range(11)
_FIRST_POWER = 4
_CORRECTION_POWER = 7
_LEAST_GAIN = 2e-4


def choose_settings(
    training: Rows, validation: Rows, params: CascadeSgdParameters, rng: np.random.Generator
) -> list[tuple[Setting, float]]:
    """Return the setting and the validation loss of each level that is worth having."""
    grower = Grower(training, params, rng)
    chosen: list[tuple[Setting, float]] = []
    for _ in range(params.levels):
        setting, loss = _add_best_level(grower, validation, params)
        if params.early_stopping and chosen and loss > chosen[-1][1] * (1 - _LEAST_GAIN):
            break
        chosen.append((setting, loss))
    return chosen


def _add_best_level(
    grower: Grower, validation: Rows, params: CascadeSgdParameters
) -> tuple[Setting, float]:
    shares = _LINEAR_SHARES if grower.next_is_linear else _QUADRATIC_SHARES
    widest, *narrower = (params.variance_share,) if params.variance_share else shares
    draft = grower.draft(widest)
    inputs, offsets = grower.inputs(validation)
    features, y = draft.polynomial.project(inputs, draft.basis), validation.y.astype(np.float32)
    losses: dict[Setting, float] = {}
    weights: dict[Setting, Floats] = {}

    def loss(power: int, share: float) -> float:
        setting = Setting(3.0**power, share)
        if setting not in losses:
            weights[setting] = draft.solve(setting)
            losses[setting] = mean_loss(features @ weights[setting].astype(np.float32) + offsets, y)
        return losses[setting]

    power = _CORRECTION_POWER if offsets.any() else _FIRST_POWER
    for step in () if params.alpha else (1, -1):
        while power + step in _POWERS and loss(power + step, widest) < loss(power, widest):
            power += step
    share = min((widest, *narrower), key=lambda share: loss(power, share))
    best = Setting(3.0**power, share)
    grower.add(draft, best, weights[best])
    return best, losses[best]
