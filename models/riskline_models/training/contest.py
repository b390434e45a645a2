"""Fit candidates on the same folds, blend them by their out-of-fold scores, and refit.

One method alone is a contest with one candidate, so `auto` adds no second cross-validation.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Protocol

import numpy as np
import sklearn  # noqa: F401  It loads the native thread pools that are limited below.
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from riskline_models.errors import TrainingError
from riskline_models.evaluation.metrics import METRICS
from riskline_models.evaluation.sample import Sample
from riskline_models.numeric import Floats, Integers, sigmoid
from riskline_models.scorers.base import Scorer
from riskline_models.scorers.blend import Blend
from riskline_models.training.calibration import fit_blend, fit_calibrator
from riskline_models.training.candidates import Candidate, Fitted, Lineup
from riskline_models.training.folds import Folds, take

Progress = Callable[[float, str], None]

STOPPED = (
    "The clock stopped a method because fitting ran far past time_budget, so the same seed may "
    "give another model."
)
_FIGURES = ("auc", "brier", "log_loss")
_THREAD_POOLS = ThreadpoolController()
_HUGE_BYTES = 256 << 20
_HUGE_FIT = threading.Lock()
"""A fit takes several times its table's memory, so fits of a huge table take turns."""


def one_thread() -> AbstractContextManager[Any]:
    """Keep native libraries' sums in one order, and so the model the same, on any machine."""
    limit: AbstractContextManager[Any] = _THREAD_POOLS.limit(limits=1)
    return limit


class Preparation(Protocol):
    """What was learnt from a fit's own rows to make them fit for a method."""

    @property
    def shared(self) -> dict[str, Any]: ...

    def fill(self, values: Floats, /) -> Floats: ...

    def wrap(self, scorer: Scorer, /) -> Scorer: ...


class Preparer(Protocol):
    def __call__(self, values: Floats, y: Integers, /, *, groups: Integers | None) -> Any: ...


@dataclass(frozen=True)
class AsGiven:
    """The preparation of rows that need none."""

    shared: dict[str, Any]

    def __call__(self, values: Floats, y: Integers, /, *, groups: Integers | None) -> "AsGiven":
        return self

    def fill(self, values: Floats) -> Floats:
        return values

    def wrap(self, scorer: Scorer) -> Scorer:
        return scorer


@dataclass(frozen=True)
class Rows:
    values: Floats
    y: Integers
    groups: Integers | None

    def __sizeof__(self) -> int:
        """Dask sends a large argument to its workers once, rather than with every task."""
        return self.values.nbytes

    def take(self, positions: Integers | None) -> "Rows":
        if positions is None:
            return self
        return Rows(self.values[positions], self.y[positions], take(self.groups, positions))


@dataclass
class Contest:
    """Call `evaluate`, then any of the rest. Tasks go through joblib, so any backend runs them."""

    rows: Rows
    folds: Folds
    lineup: Lineup
    prepare: Preparer
    seed: int | None
    n_jobs: int
    progress: Progress = lambda share, stage: None
    scores: dict[Candidate, Floats] = field(default_factory=dict)
    """Out-of-fold log-odds of `folds.scored`."""
    left_out: dict[Candidate, str] = field(default_factory=dict)
    _preparations: dict[int | None, Any] = field(default_factory=dict)
    _finals: dict[Candidate, Fitted] = field(default_factory=dict)

    def evaluate(self, *, yardsticks: Sequence[Candidate] = (), final_fits: bool = True) -> None:
        """Score every fold. Yardsticks are scored beside the candidates but never blended."""
        first, *rest = self.lineup.candidates
        runs: list[int | None] = list(range(self.folds.runs))
        fits = [None, *runs] if final_fits and self.folds.refit else runs
        tasks = [delayed(_prepare)(self.prepare, self.rows, self._training(fold)) for fold in fits]
        self._preparations = dict(zip(fits, self._run(tasks, 0, 0.1, "preparing"), strict=True))
        # Most candidates earn a place, so their final fits do not wait to hear it.
        order = [*product(self.lineup.candidates, fits), *product(yardsticks, runs)]
        deadline = time.time() + self.lineup.emergency_stop
        tasks = [self._task(one, fold, deadline if one in rest else np.inf) for one, fold in order]
        scores = {candidate: np.zeros(len(self.rows.y)) for candidate, _ in order}
        results = self._run(tasks, 0.1, 1, "fitting")
        for (candidate, fold), result in zip(order, results, strict=True):
            if isinstance(result, str):
                self.left_out[candidate] = result
                continue
            fit, held_out_scores = result
            if fold is not None:
                scores[candidate][self.folds.testing(fold)] = held_out_scores
            if fit is not None:
                self._finals[candidate] = fit
        scored = self.folds.scored
        self.scores = {one: raw[scored] for one, raw in scores.items() if one not in self.left_out}
        if not self.entrants:
            raise TrainingError(self.left_out[first])

    @property
    def entrants(self) -> list[Candidate]:
        return [candidate for candidate in self.lineup.candidates if candidate in self.scores]

    def honest_log_odds(self, candidates: Sequence[Candidate]) -> Floats:
        """Blend and calibrate `folds.reported`, each row by weights and knots from other rows."""
        scored = self.folds.scored
        scores, y = self._stack(candidates), self.rows.y[scored]
        log_odds = np.zeros(len(self.rows.y))
        for fitting, judged in self.folds.cross_fits(self.rows.y, self.rows.groups, self.seed):
            raw = scores @ fit_blend(scores[fitting], y[fitting])
            calibrator = fit_calibrator(raw[fitting], y[fitting])
            log_odds[scored[judged]] = calibrator.log_odds(raw[judged])
        return log_odds[self.folds.reported]

    def finish(self) -> "Winner":
        """Weigh the candidates, and blend the final fits of those that earn a place."""
        scores = self._stack(self.entrants)
        weights = fit_blend(scores, self.rows.y[self.folds.scored])
        members = {one: float(w) for one, w in zip(self.entrants, weights, strict=True) if w}
        fits = [self._finals[candidate] for candidate in members]
        scorers = tuple(fit.scorer for fit in fits)
        scorer = Blend(scorers, weights[weights > 0]) if len(fits) > 1 else scorers[0]
        preparation = self._preparations[None if self.folds.refit else 0]
        return Winner(
            scorer=preparation.wrap(scorer),
            preparation=preparation,
            raw=scores @ weights,
            weights=members,
            fits=fits,
        )

    def leaderboard(self, winner: "Winner") -> list[dict[str, Any]]:
        """Return each method's honest figures and weight, best first, or why it has none."""
        y = self.rows.y[self.folds.reported]
        board: list[dict[str, Any]] = []
        for candidate in self.entrants:
            sample = Sample(y, sigmoid(self.honest_log_odds([candidate])))
            figures = {name: METRICS[name](sample)["value"] for name in _FIGURES}
            weight = winner.weights.get(candidate, 0.0)
            note = "" if weight else "It adds nothing to the others."
            board.append({"method": candidate.method, **figures, "weight": weight, "note": note})
        board.sort(key=lambda entry: entry["log_loss"])
        absent = {c.method: why for c, why in self.left_out.items() if c in self.lineup.candidates}
        absent |= self.lineup.not_run
        blank = dict.fromkeys(_FIGURES) | {"weight": 0.0}
        return board + [{"method": method, **blank, "note": why} for method, why in absent.items()]

    def _stack(self, candidates: Sequence[Candidate]) -> Floats:
        return np.column_stack([self.scores[candidate] for candidate in candidates])

    def _training(self, fold: int | None) -> Integers | None:
        return None if fold is None else self.folds.training(fold)

    def _task(self, candidate: Candidate, fold: int | None, deadline: float) -> Any:
        candidate.load()
        return delayed(_fit)(
            candidate,
            self.rows,
            self._preparations[fold],
            training=self._training(fold),
            testing=None if fold is None else self.folds.testing(fold),
            keep=fold is None or not self.folds.refit,
            seed=self.seed,
            deadline=deadline,
        )

    def _run(self, tasks: list[Any], start: float, end: float, stage: str) -> Iterator[Any]:
        self.progress(start, stage)
        pool = Parallel(self.n_jobs, prefer="threads", return_as="generator", batch_size=1)
        with one_thread():
            for done, result in enumerate(pool(tasks), start=1):
                self.progress(start + (end - start) * done / len(tasks), stage)
                yield result


@dataclass(frozen=True)
class Winner:
    scorer: Scorer
    preparation: Any
    raw: Floats
    """The blend's out-of-fold log-odds of `folds.scored`, to calibrate on."""
    weights: dict[Candidate, float]
    fits: list[Fitted]


def _prepare(prepare: Preparer, rows: Rows, training: Integers | None) -> Any:
    own = rows.take(training)
    with one_thread():
        return prepare(own.values, own.y, groups=own.groups)


def _fit(
    candidate: Candidate,
    rows: Rows,
    preparation: Preparation,
    *,
    training: Integers | None,
    testing: Integers | None,
    keep: bool,
    seed: int | None,
    deadline: float,
) -> tuple[Fitted | None, Floats | None] | str:
    """Return the fit if it is to be kept and its scores of `testing`, or why there is no fit."""
    with _HUGE_FIT if rows.values.nbytes > _HUGE_BYTES else nullcontext(), one_thread():
        if time.time() > deadline:
            return STOPPED
        own = rows.take(training)
        own = Rows(preparation.fill(own.values), own.y, own.groups)
        try:
            fit = candidate.fit(own.values, own.y, own.groups, preparation.shared, seed, keep)
        except TrainingError as error:
            return str(error)
        del own
    if testing is None:
        return fit, None
    return fit if keep else None, preparation.wrap(fit.scorer).log_odds(rows.values[testing])
