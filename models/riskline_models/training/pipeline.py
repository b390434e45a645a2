"""Training from end to end: prepare, evaluate, calibrate, cut, refit and report."""

import dataclasses
import hashlib
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl

from riskline_models.evaluation.cuts import choose_cuts
from riskline_models.evaluation.points import operating_points
from riskline_models.evaluation.report import build_report, with_cuts
from riskline_models.evaluation.sample import Sample
from riskline_models.methods.auto import describe_leaderboard
from riskline_models.model import Model
from riskline_models.numeric import Floats, Integers, sigmoid
from riskline_models.preparation.background import synthesise
from riskline_models.preparation.cases import Cases, prepare
from riskline_models.preparation.gaps import fit_gaps
from riskline_models.preparation.levels import FEWEST_PER_LEVEL
from riskline_models.recipe import Recipe
from riskline_models.spelling import name_key
from riskline_models.training.calibration import prior_shift
from riskline_models.training.candidates import Candidate, choose_lineup
from riskline_models.training.contest import STOPPED, Contest, Progress, Rows, Winner, one_thread
from riskline_models.training.folds import Folds, plan_folds, take
from riskline_models.training.refit import calibrate_refit
from riskline_models.training.reliance import with_reliance
from riskline_models.training.verdict import allow_for_folds, with_verdict

_BASELINE_NAME = "plain logistic regression"
_BASELINE = Candidate("logistic", params={"smooth": False, "inference": False, "penalty": 1.0})
_OF_THE_MODEL = ("method", "variant", "params", "anova_pca", "imputation", "gaps_as_evidence")
_LIBRARIES = ("riskline", "numpy", "numba", "scipy", "scikit-learn", "polars")
_FITTING_STARTS, _FITTING_ENDS = 0.05, 0.92


@dataclass(frozen=True)
class Trained:
    model: Model
    cases: Cases
    folds: Folds
    held_out: Integers
    """Positions in `cases` of the rows that the report is on."""
    probabilities: Floats
    """Of those rows, from fits, weights and calibrators that did not see them."""
    weights: Floats | None
    """Of those rows, restoring the recipe's `prevalence`."""


def train(
    frame: pl.DataFrame, recipe: Recipe, *, progress: Progress | None = None, n_jobs: int = -1
) -> Trained:
    """Train a model. `progress` gets the share done and the stage; `n_jobs` is joblib's."""
    tell = progress or (lambda share, stage: None)
    tell(0.0, "checking the table")
    with one_thread():
        cases = prepare(frame, recipe)
        folds = plan_folds(cases.y, cases.groups, cases.times, recipe.seed)
        contest = _contest(cases, folds, n_jobs)
        span = _FITTING_ENDS - _FITTING_STARTS
        contest.progress = lambda share, stage: tell(
            round(_FITTING_STARTS + span * share, 4), stage
        )
        contest.evaluate(yardsticks=[_BASELINE])
        winner = contest.finish()
        tell(_FITTING_ENDS, "reporting")
        trained = _assemble(cases, contest, winner)
    tell(1.0, "done")
    return trained


def rival_probabilities(trained: Trained, recipe: Recipe, *, n_jobs: int = -1) -> Floats:
    """Return another recipe's honest probabilities of `trained.held_out`, on the same folds.

    The rival chooses its own columns and method. Rows, outcome and prevalence are `trained`'s.
    """
    cases = trained.cases
    with one_thread():
        rival = prepare(cases.frame, _as_rival(recipe, cases))
        rival = dataclasses.replace(rival, groups=cases.groups)
        contest = _contest(rival, trained.folds, n_jobs)
        contest.evaluate(final_fits=False)
        return _probabilities(contest, contest.entrants, cases.recipe.prevalence)


def _as_rival(recipe: Recipe, cases: Cases) -> Recipe:
    """Keep a recipe's say over the model, as far as this table has the columns that it names."""
    present = {name_key(name) for name in cases.frame.columns}
    roles = (recipe.id_column, recipe.group_column, recipe.time_column, recipe.baseline_column)
    unused = [*recipe.exclude, *(name for name in roles if name and name not in recipe.include)]
    return cases.recipe.model_copy(
        update={name: getattr(recipe, name) for name in _OF_THE_MODEL}
        | {
            "exclude": [name for name in unused if name_key(name) in present],
            "include": [name for name in recipe.include if name_key(name) in present],
            "fields": {n: spec for n, spec in recipe.fields.items() if name_key(n) in present},
        }
    )


def _contest(cases: Cases, folds: Folds, n_jobs: int) -> Contest:
    recipe = cases.recipe
    is_published_forest = (recipe.method, recipe.variant) == ("ppforest", "published")
    preparer = partial(
        fit_gaps,
        schema=cases.schema,
        as_evidence=recipe.gaps_as_evidence,
        imputation=recipe.imputation or ("matching" if is_published_forest else "conditional"),
        seed=recipe.seed,
    )
    lineup = choose_lineup(
        recipe.method, recipe.variant, recipe.params, folds, cases.values.size, recipe.anova_pca
    )
    rows = Rows(cases.values, cases.y, cases.groups)
    return Contest(rows, folds, lineup, preparer, recipe.seed, n_jobs)


def _probabilities(
    contest: Contest, candidates: list[Candidate], prevalence: float | None
) -> Floats:
    shift = prior_shift(contest.rows.y, prevalence)
    return sigmoid(contest.honest_log_odds(candidates) + shift)


def _assemble(cases: Cases, contest: Contest, winner: Winner) -> Trained:
    recipe, folds = cases.recipe, contest.folds
    held_out, prevalence = folds.reported, recipe.prevalence
    y, groups = cases.y[held_out], take(cases.groups, held_out)
    probabilities = _probabilities(contest, contest.entrants, prevalence)
    weights = None
    if prevalence is not None:
        rate = cases.y.mean()
        weights = np.where(y, prevalence / rate, (1 - prevalence) / (1 - rate))
    points = operating_points(Sample(y, probabilities, groups, weights))
    schema = with_reliance(winner.preparation.schema, winner.scorer, cases.values, recipe.seed)
    scored, shift = contest.rows.take(folds.scored), prior_shift(cases.y, prevalence)
    calibrator, doubt = calibrate_refit(winner.scorer, winner.raw, scored.values, scored.y, shift)
    model = Model(
        schema=schema,
        scorer=winner.scorer,
        calibrator=calibrator,
        cuts=choose_cuts(points, recipe.threshold, recipe.bands),
        background=synthesise(cases.values, schema, recipe.seed),
        recipe=recipe.model_dump(mode="json"),
        report={},
        provenance=_provenance(cases, winner),
    )
    baselines = {}
    if _BASELINE in contest.scores:
        baselines[_BASELINE_NAME] = _probabilities(contest, [_BASELINE], prevalence)
    report = build_report(
        model,
        y=y,
        probabilities=probabilities,
        values=cases.values[held_out],
        frame=cases.frame[held_out],
        recipe=recipe,
        groups=groups,
        weights=weights,
        baselines=baselines,
        training_values=cases.values,
    )
    report["metrics"] = allow_for_folds(report["metrics"], folds.overlap)
    report = with_cuts(report, model.cuts) | _account(cases, contest, winner)
    stopped = [STOPPED] if STOPPED in contest.left_out.values() else []
    of_the_method = report["diagnostics"].get("warnings", [])
    report = with_verdict(report, [*stopped, *cases.warnings, *of_the_method], doubt or cases.doubt)
    model = dataclasses.replace(model, report=report)
    return Trained(model, cases, folds, held_out, probabilities, weights)


def _account(cases: Cases, contest: Contest, winner: Winner) -> dict[str, Any]:
    """The part of the report that says how the model was made."""
    account = {
        "training": {
            "rows": len(cases.y),
            "events": int(cases.y.sum()),
            "outcomes": _outcome_words(cases),
            "evaluation": contest.folds.describe(),
        },
        "excluded": cases.excluded,
        "diagnostics": winner.fits[0].diagnostics,
    }
    if cases.recipe.method != "auto":
        return account
    board = contest.leaderboard(winner)
    return account | {"leaderboard": board, "diagnostics": describe_leaderboard(board)}


def _outcome_words(cases: Cases) -> list[str]:
    """How the target is spelt, for reading outcomes later. A rare word may be about someone."""
    counts = cases.frame[cases.recipe.target].cast(str).rename("word").value_counts(name="rows")
    return sorted(counts.filter(pl.col("rows") >= FEWEST_PER_LEVEL)["word"])


def _provenance(cases: Cases, winner: Winner) -> dict[str, Any]:
    digest = hashlib.sha256(np.ascontiguousarray(cases.values).data)
    digest.update(cases.y.tobytes())
    return {
        "data_hash": digest.hexdigest(),
        "libraries": {name: version(name) for name in _LIBRARIES},
        "contains_training_rows": any(
            part.contains_training_rows for part in (winner.preparation, *winner.fits)
        ),
    }
