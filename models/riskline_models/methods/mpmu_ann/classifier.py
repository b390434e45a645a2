"""The estimator: encode, choose the strength of MPMU, then train the networks."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskline_models.catalog.mpmu_ann import MpmuAnnParameters
from riskline_models.errors import TrainingError
from riskline_models.methods.base import Method
from riskline_models.methods.columns import Rows, TrainingColumns
from riskline_models.methods.mpmu_ann.sampler import cluster, row_penalties, upsample
from riskline_models.methods.mpmu_ann.training import Lesson, train_networks
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Chain, Scorer, Step
from riskline_models.scorers.network import UnitRows
from riskline_models.splits import assign_folds

_LEAST_FOLDS = 6
_TRIAL_ROWS = 4000
_TRIAL_EPOCHS = 15
_LEAST_TRIAL_EVENTS = 10


class Strength(NamedTuple):
    coefficient: float
    upsampling: float


class MpmuAnnClassifier(MpmuAnnParameters, Method):
    """After fitting, `strength_` is how strongly MPMU was applied, and `trained_` the outcome."""

    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        rng = np.random.default_rng(self.random_state)
        steps, rows = self._encode(X, y, groups)
        self.strength_ = self._choose_strength(rows, groups, rng)
        lesson = self._lesson(rows, self.strength_, rng)
        folds = np.full(len(y), -1)
        if self.early_stopping and (groups is None or groups.any()):
            folds = assign_folds(y, groups, max(self.networks, _LEAST_FOLDS), self.random_state)
        validation = [
            rows.subset(rng.permutation(np.flatnonzero(folds == k))) for k in range(self.networks)
        ]
        self.trained_ = train_networks(lesson, folds, validation, self, rng)
        if not np.isfinite(self.trained_.network.first).all():
            raise TrainingError("The network's weights overflowed: set scaling to 'columns'.")
        linear = self.trained_.network.linear.copy()
        linear[0, -1] -= lesson.prior_shift * self.restore_prior
        return Chain(steps, replace(self.trained_.network, linear=linear))

    def _encode(
        self, X: Floats, y: Integers, groups: Integers | None
    ) -> tuple[tuple[Step, ...], Rows]:
        columns = TrainingColumns(
            X,
            y,
            self.code_counts_,
            self.scales,
            seed=self.random_state,
            groups=groups,
            scaling="robust" if self.scaling == "columns" else "none",
            ramps=self.ramps,
            narrow=True,
        )
        if self.scaling != "unit_rows":
            return (columns.step,), columns.rows
        unit = UnitRows()
        rows = replace(columns.rows, take=lambda chosen: unit.apply(columns.take(chosen)))
        return (columns.step, unit), rows

    def _lesson(self, rows: Rows, strength: Strength, rng: np.random.Generator) -> Lesson:
        shifts = np.zeros(len(rows.y))
        if strength.coefficient:
            clusters = cluster(rows, self.clusters, rng)
            shifts = strength.coefficient * row_penalties(clusters, rows.y, self.threshold)
        return Lesson(rows, upsample(rows.y, strength.upsampling, rng), shifts)

    def _choose_strength(
        self, rows: Rows, groups: Integers | None, rng: np.random.Generator
    ) -> Strength:
        """Turn on each step left open if, in a short trial, it beats chance on untouched rows."""
        strength = Strength(self.coefficient or 0.0, self.upsampling or 0.0)
        open_steps = [name for name in Strength._fields if getattr(self, name) is None]
        if not open_steps:
            return strength
        training, validation = rows.split(groups, _TRIAL_ROWS, rng)
        sides = (np.bincount(side.y, minlength=2) for side in (training, validation))
        if min(counts.min() for counts in sides) < _LEAST_TRIAL_EVENTS:
            return strength
        brief, seed = copy(self), rng.integers(2**32)
        brief.epochs = min(self.epochs, _TRIAL_EPOCHS)
        no_folds = np.full(len(training.y), -1)

        def losses(strength: Strength) -> Floats:
            lesson = self._lesson(training, strength, np.random.default_rng(seed))
            trial_rng = np.random.default_rng(seed)
            return train_networks(lesson, no_folds, [validation], brief, trial_rng).losses

        best = losses(strength)
        for name in open_steps:
            candidate = strength._replace(**{name: self.published[name]})
            gains = best - losses(candidate)
            if gains.mean() > 2 * gains.std() / np.sqrt(len(gains)):
                strength, best = candidate, best - gains
        return strength

    def diagnostics(self) -> dict[str, Any]:
        facts = {
            "Networks": self.networks,
            "Epochs": self.trained_.epochs,
            "Majority penalty coefficient": self.strength_.coefficient,
            "Share of the class gap upsampled": self.strength_.upsampling,
        }
        curve = list(self.trained_.curve)
        chart = {
            "title": "Validation loss during training",
            "kind": "line",
            "x_label": "Epoch",
            "y_label": "Cross-entropy",
            "series": [{"name": "Validation", "x": list(range(1, len(curve) + 1)), "y": curve}],
        }
        return {"facts": facts, "charts": [chart] if curve else []}
