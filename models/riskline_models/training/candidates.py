"""What enters a contest: one method, or the methods that `auto` can afford on a table."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from riskline_models.catalog import create_estimator, entries, resolve_params
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Chain, Scorer
from riskline_models.training.folds import Folds


class Fitted(NamedTuple):
    scorer: Scorer
    diagnostics: dict[str, Any]
    contains_training_rows: bool


@dataclass(frozen=True, eq=False)
class Candidate:
    method: str
    variant: str = "default"
    params: dict[str, Any] = field(default_factory=dict)
    anova_pca: bool = False

    def load(self) -> None:
        """Import the method now: threads that import the same packages at once can deadlock."""
        for method in [self.method, *["anova_pca"] * self.anova_pca]:
            pkgutil.resolve_name(entries()[method].estimator)

    def fit(
        self,
        X: Floats,
        y: Integers,
        groups: Integers | None,
        shared: dict[str, Any],
        seed: int | None,
        describe: bool,
    ) -> Fitted:
        step = None
        if self.anova_pca:
            from riskline_models.methods.anova_pca import AnovaPCASelector

            selector = AnovaPCASelector(**shared, random_state=seed)
            X, shared = selector.fit_transform(X, y, groups), {}
            step = selector.step_
        estimator = create_estimator(
            self.method, self.variant, self.params, **shared, random_state=seed
        ).fit(X, y, groups=groups)
        return Fitted(
            estimator.scorer_ if step is None else Chain((step,), estimator.scorer_),
            estimator.diagnostics() if describe else {},
            estimator.contains_training_rows,
        )


class Lineup(NamedTuple):
    candidates: list[Candidate]
    emergency_stop: float = np.inf
    """Seconds after which no fold of a candidate but the first is started."""
    unaffordable: tuple[str, ...] = ()


class _Entrant(NamedTuple):
    method: str
    params: dict[str, Any]
    seconds: float
    """For one fit of any size, on one core."""
    seconds_per_million_cells: float


# In the order in which a budget buys them.
_ENTRANTS = (
    _Entrant("logistic", {"inference": False}, 0.02, 0.5),
    _Entrant("boosting", {}, 0.1, 1.5),
    _Entrant("mpmu_ann", {}, 0.2, 3.0),
    _Entrant("ppforest", {}, 0.1, 3.0),
)
# A first run also compiles, and a busy machine is no emergency.
_PATIENCE, _GRACE_SECONDS = 3, 120


def choose_lineup(
    method: str,
    variant: str,
    params: dict[str, Any],
    folds: Folds,
    cells: int,
    anova_pca: bool = False,
) -> Lineup:
    """Fix the work from the table's size and never from the clock, so that a seed repeats."""
    resolved = resolve_params(method, variant, params)
    if method != "auto":
        return Lineup([Candidate(method, variant, params, anova_pca)])
    budget = remaining = resolved["time_budget"]
    candidates: list[Candidate] = []
    unaffordable = []
    fits = folds.runs + folds.refit
    for entrant in _ENTRANTS:
        cost = fits * (entrant.seconds + entrant.seconds_per_million_cells * cells / 1e6)
        if candidates and cost > remaining:
            unaffordable.append(entrant.method)
        else:
            candidates.append(Candidate(entrant.method, "default", entrant.params, anova_pca))
            remaining -= cost
    return Lineup(candidates, _PATIENCE * budget + _GRACE_SECONDS, tuple(unaffordable))
