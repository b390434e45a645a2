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
    not_run: dict[str, str]
    """The reason, by method."""
    emergency_stop: float = np.inf
    """Seconds after which no fit of a candidate but the first is started."""


class _Entrant(NamedTuple):
    method: str
    params: dict[str, Any]
    seconds: float
    """For one fit of any size, on one core."""
    seconds_per_million_cells: float
    most_rows: float = np.inf
    """Past this it adds too little for its cost, and runs only if a budget pays for it."""


# In the order in which a budget buys them.
_ENTRANTS = (
    _Entrant("logistic", {"inference": False}, 0.03, 0.15),
    _Entrant("boosting", {}, 0.4, 2.0),
    _Entrant("mpmu_ann", {}, 0.25, 1.0),
    _Entrant("ppforest", {}, 0.15, 3.0, most_rows=20_000),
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
        return Lineup([Candidate(method, variant, params, anova_pca)], {})
    budget = remaining = resolved["time_budget"] or np.inf
    candidates: list[Candidate] = []
    not_run = {}
    for entrant in _ENTRANTS:
        seconds = entrant.seconds + entrant.seconds_per_million_cells * cells / 1e6
        cost = seconds * (folds.runs + folds.refit)
        if budget == np.inf and len(folds.assignment) > entrant.most_rows:
            not_run[entrant.method] = "On a table this long it runs only if time_budget is set."
        elif candidates and cost > remaining:
            not_run[entrant.method] = "It does not fit in time_budget."
        else:
            candidates.append(Candidate(entrant.method, "default", entrant.params, anova_pca))
            remaining -= cost
    return Lineup(candidates, not_run, _PATIENCE * budget + _GRACE_SECONDS)
