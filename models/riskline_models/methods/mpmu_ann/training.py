"""Training networks side by side, a bounded number of rows at a time."""

from dataclasses import dataclass, replace

import numpy as np

from riskline_models.catalog.mpmu_ann import MpmuAnnParameters
from riskline_models.methods.columns import Rows, correlations
from riskline_models.methods.mpmu_ann.backprop import Reals, Shape, descend
from riskline_models.numeric import Floats, Integers, logit
from riskline_models.scorers.network import Network

_ROUND_CELLS = 1 << 20
_SCREENING_CELLS = 1 << 23
_VALIDATION_ROWS = 8192
_KEEP_STARTS = 1 << 16
_AVERAGED_EPOCHS = 2
_PATIENCE = 5
_LEAST_GAIN = 3e-5
_UPPER_PENALTY = 0.1


@dataclass(frozen=True)
class Lesson:
    """Training rows, and what MPMU does to them."""

    rows: Rows
    sample: Integers
    """The rows to learn from, with step 5's duplicates."""
    shifts: Floats
    """What step 4 subtracts from each row."""

    @property
    def prior_shift(self) -> float:
        """What the duplicates add to the log-odds."""
        return float(logit(self.rows.y[self.sample].mean()) - logit(self.rows.y.mean()))


@dataclass(frozen=True)
class Trained:
    network: Network
    """Its log-odds include the lesson's prior shift."""
    epochs: int
    losses: Floats
    """The loss on each validation row, without the prior shift."""
    curve: tuple[float, ...] = ()
    """The mean validation loss after each epoch."""


def train_networks(
    lesson: Lesson,
    folds: Integers,
    validation: list[Rows],
    params: MpmuAnnParameters,
    rng: np.random.Generator,
) -> Trained:
    """Train a network for each entry of `validation`; network k does not learn from fold k.

    Validation rows are in random order, and may be none.
    All stop together, on their pooled loss: one network's few validation rows are too noisy.
    """
    rows, size = lesson.rows, len(lesson.sample)
    shape = Shape(rows.width + 1, params.first_width, params.second_width)
    batch_size = params.batch_size or int(np.clip(size // 32, 32, 256))
    round_rows = max(4 * batch_size, _ROUND_CELLS // shape.inputs)
    base_log_odds = float(logit(rows.y[lesson.sample].mean()))
    states = np.zeros((len(validation), 4, shape.size), dtype=np.float32)
    for state in states:
        state[:2] = _initial_weights(shape, base_log_odds, rng)
    rates = np.full(shape.size, params.learning_rate, dtype=np.float32)
    shape.layers(rates)[-1][:-1] *= params.linear_path
    penalties = _penalties(shape, rows) * np.float32(params.prior_strength / size)
    kept = rng.random(_KEEP_STARTS + batch_size * (shape.first + shape.second)) >= params.dropout
    keep = (kept / (1 - params.dropout)).astype(np.float32)
    averaging = min(1.0, batch_size / size / _AVERAGED_EPOCHS) if params.early_stopping else 1.0
    settings = (shape.first, shape.second, batch_size, keep, rates, penalties, averaging)
    steps = [0] * len(states)
    judge = _Judge(shape, validation, min(_VALIDATION_ROWS, round_rows), lesson.prior_shift)
    for _ in range(min(params.epochs, max(2, params.row_budget // size))):
        for part in np.array_split(rng.permutation(lesson.sample), -(-size // round_rows)):
            X = np.ones((len(part), shape.inputs), dtype=np.float32)
            np.subtract(rows.take(part), lesson.shifts[part, None], out=X[:, :-1])
            y = rows.y[part].astype(np.float32)
            for k, state in enumerate(states):
                order = rng.permutation(np.flatnonzero(folds[part] != k))
                starts = rng.integers(_KEEP_STARTS, size=len(order) // batch_size + 1)
                steps[k] = descend(state, steps[k], X, y, order, starts, *settings)
        if not judge.may_improve(states[:, 1]):
            break
    return replace(judge.best, curve=tuple(judge.curve))


class _Judge:
    """Keeps the networks of the best epoch; without validation rows, of the last."""

    best: Trained

    def __init__(self, shape: Shape, validation: list[Rows], most: int, prior_shift: float) -> None:
        self.curve: list[float] = []
        self._shape, self._prior_shift, self._epochs = shape, prior_shift, 0
        self._held = [
            (rows.take(np.arange(len(rows.y))[:most]), 1 - 2 * rows.y[:most]) for rows in validation
        ]

    def may_improve(self, members: Reals) -> bool:
        self._epochs += 1
        losses = np.empty(0)
        for k, (X, signs) in enumerate(self._held):
            log_odds = self._shape.export(members[k : k + 1]).log_odds(X) - self._prior_shift
            losses = np.append(losses, np.logaddexp(0, signs * log_odds))
        if len(losses):
            self.curve.append(float(losses.mean()))
        if len(self.curve) < 2 or self.curve[-1] < self.best.losses.mean() - _LEAST_GAIN:
            self.best = Trained(self._shape.export(members), self._epochs, losses)
        return self._epochs - self.best.epochs < _PATIENCE


def _initial_weights(shape: Shape, base_log_odds: float, rng: np.random.Generator) -> Reals:
    weights = np.zeros(shape.size, dtype=np.float32)
    first, second, _, output, linear = shape.layers(weights)
    for layer in (first, second, output):
        layer[:] = rng.normal(0, len(layer) ** -0.5, layer.shape)
    linear[-1] = base_log_odds
    return weights


def _penalties(shape: Shape, rows: Rows) -> Reals:
    """Return each weight's share of the L2 penalty."""
    penalties = np.ones(shape.size, dtype=np.float32)
    first, second, biases, output, linear = shape.layers(penalties)
    second[:] = output[:] = _UPPER_PENALTY
    # On a small table, the ramps' interactions are mostly noise.
    first[:-1][rows.is_ramp] = np.clip(20_000 / len(rows.y), 1, 10)
    doubts = _doubts(rows)
    first[:-1] *= doubts[:, None]
    linear[:-1] *= doubts
    first[-1] = biases[:] = linear[-1] = 0
    return penalties


def _doubts(rows: Rows) -> Floats:
    """Where inputs outnumber events, hold back those that look no better than the best of noise."""
    crowding = rows.width / max(int(np.bincount(rows.y, minlength=2).min()), 1)
    if crowding <= 1:
        return np.ones(rows.width)
    sample = np.arange(0, len(rows.y), len(rows.y) * rows.width // _SCREENING_CELLS + 1)
    tests = len(sample) * correlations(rows.take(sample), rows.y[sample]) ** 2
    evidence = tests / (2 * np.log(rows.width))
    return np.asarray(np.clip(evidence, 1 / crowding, 1) ** -3)
