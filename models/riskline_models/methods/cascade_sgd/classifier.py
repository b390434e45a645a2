"""The estimator: encode, balance, tune on part of the rows, then fit on all."""

from typing import Any

import numpy as np

from riskline_models.catalog.cascade_sgd import CascadeSgdParameters
from riskline_models.methods.base import Method
from riskline_models.methods.cascade_sgd.balancing import balance
from riskline_models.methods.cascade_sgd.levels import Grower, Setting
from riskline_models.methods.cascade_sgd.tuning import choose_settings
from riskline_models.methods.columns import Rows, TrainingColumns
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Chain, Scorer

_TUNING_ROWS = 80_000
_TUNING_CELLS = 20_000_000


class CascadeSgdClassifier(CascadeSgdParameters, Method):
    """After fitting, `levels_` describes each level, and `validation_losses_` the tuning."""

    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        rng = np.random.default_rng(self.random_state)
        columns = TrainingColumns(
            X,
            y,
            self.code_counts_,
            self.scales,
            seed=self.random_state,
            groups=groups,
            scaling="robust" if self.scaling == "standard" else "max_abs",
            ramps=self.ramps,
            narrow=True,
        )
        rows = columns.rows
        self.validation_losses_: list[float] = []
        if self.alpha and self.variance_share and not self.early_stopping:
            settings = [Setting(0.0, self.variance_share)] * self.levels
        else:
            most = min(_TUNING_ROWS, _TUNING_CELLS // rows.width)
            training, validation = rows.split(groups, most, rng)
            chosen = choose_settings(self._balanced(training), validation, self, rng)
            settings = [setting for setting, _ in chosen]
            self.validation_losses_ = [loss for _, loss in chosen]
        grower = Grower(self._balanced(rows), self, rng)
        for setting in settings:
            draft = grower.draft(setting.variance_share)
            grower.add(draft, setting, draft.solve(setting))
            del draft  # Or two levels' samples would be in memory at once.
        self.levels_ = grower.levels
        return Chain((columns.step,), grower.cascade())

    def _balanced(self, rows: Rows) -> Rows:
        if self.rows_per_class is None:
            return rows
        return balance(rows, self.rows_per_class, self.random_state)

    def diagnostics(self) -> dict[str, Any]:
        losses: list[Any] = self.validation_losses_ or [None] * len(self.levels_)
        table = {
            "title": "Levels of the cascade",
            "columns": ["Level", "Rows", "Terms", "Components", "L2 penalty", "Validation loss"],
            "rows": [
                [number, level.rows, level.terms, level.components, level.alpha, loss]
                for number, (level, loss) in enumerate(zip(self.levels_, losses, strict=True), 1)
            ],
            "note": "Each level also reads what the earlier ones give. The last one answers.",
        }
        return {"facts": {"Levels": len(self.levels_)}, "tables": [table]}
