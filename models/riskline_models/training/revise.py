"""New cuts, a check on other rows, or a new calibrator, for a model that stays as it is."""

import dataclasses
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from riskline_models.cells import LARGEST
from riskline_models.encoding import Encoded
from riskline_models.errors import TrainingError
from riskline_models.evaluation.cuts import choose_cuts
from riskline_models.evaluation.points import operating_points
from riskline_models.evaluation.report import build_report, with_cuts
from riskline_models.evaluation.sample import Sample
from riskline_models.model import Model
from riskline_models.numeric import Floats, Integers
from riskline_models.recipe import BandRules, CutRule, Recipe
from riskline_models.schema import AS_OF
from riskline_models.spelling import name_key
from riskline_models.splits import assign_folds
from riskline_models.training.calibration import fit_calibrator
from riskline_models.training.verdict import with_verdict

if TYPE_CHECKING:
    import polars as pl

Positive = str | bool | int | float | None

_FEWEST_TO_RECALIBRATE = 25
_PARTS = 5
_NAMED_FIELDS = 3


class _Labelled(NamedTuple):
    """The rows of a table that have an outcome and that the model accepts."""

    frame: "pl.DataFrame"
    values: Floats
    y: Integers
    groups: Integers | None
    recipe: Recipe
    warnings: list[str]


def recut(
    model: Model, threshold: CutRule | float | None = None, bands: BandRules | None = None
) -> Model:
    """Move the cuts, using the counts in the model's report. None keeps a rule as it is."""
    recipe = Recipe.model_validate(model.recipe)
    recipe.threshold = recipe.threshold if threshold is None else threshold
    recipe.bands = bands or recipe.bands
    cuts = choose_cuts(model.report["points"], recipe.threshold, recipe.bands)
    return dataclasses.replace(
        model,
        cuts=cuts,
        recipe=recipe.model_dump(mode="json"),
        report=with_cuts(model.report, cuts),
    )


def validate(
    model: Model,
    frame: "pl.DataFrame",
    target: str | None = None,
    positive: Positive = None,
    *,
    as_of: date | None = None,
) -> dict[str, Any]:
    """Report on the model's probabilities for rows that it was not trained on."""
    rows = _label(model, frame, target, positive, as_of)
    return _report(model, rows, model.probabilities(rows.values))


def recalibrate(
    model: Model,
    frame: "pl.DataFrame",
    target: str | None = None,
    positive: Positive = None,
    *,
    as_of: date | None = None,
) -> Model:
    """Fit a new calibrator, and with it new cuts, on rows that the model was not trained on."""
    rows = _label(model, frame, target, positive, as_of)
    y, raw = rows.y, model.scorer.log_odds(rows.values)
    others, events = np.bincount(y, minlength=2)
    if min(others, events) < _FEWEST_TO_RECALIBRATE:
        raise TrainingError(
            f"Recalibration needs {_FEWEST_TO_RECALIBRATE} rows with the event and as many "
            f"without; the table has {events} and {others}. {' '.join(rows.warnings)}".rstrip()
        )
    honest = held_out_probabilities(raw, y, rows.groups, rows.recipe.seed)
    points = operating_points(Sample(y, honest, rows.groups))
    revised = dataclasses.replace(
        model,
        calibrator=fit_calibrator(raw, y),
        cuts=choose_cuts(points, rows.recipe.threshold, rows.recipe.bands),
        recipe=model.recipe | {"prevalence": None},
    )
    evaluation = f"{len(y):,} recalibration rows, each calibrated by the others"
    training = {"training": model.report.get("training", {}) | {"evaluation": evaluation}}
    report = model.report | _report(revised, rows, honest) | training
    return dataclasses.replace(revised, report=report)


def held_out_probabilities(raw: Floats, y: Integers, groups: Integers | None, seed: int) -> Floats:
    """Calibrate each part of the rows by the others."""
    parts, probabilities = assign_folds(y, groups, _PARTS, seed), np.empty(len(y))
    if not parts.any():
        raise TrainingError("The rows are all of one group; recalibration needs several.")
    for part in np.unique(parts):
        own = parts == part
        probabilities[own] = fit_calibrator(raw[~own], y[~own]).probabilities(raw[own])
    return probabilities


def _report(model: Model, rows: _Labelled, probabilities: Floats) -> dict[str, Any]:
    report = build_report(
        model,
        y=rows.y,
        probabilities=probabilities,
        values=rows.values,
        frame=rows.frame,
        recipe=rows.recipe,
        groups=rows.groups,
    )
    return with_verdict(report | {"excluded": model.report.get("excluded", [])}, rows.warnings)


def _require_dating(encoded: Encoded, columns: list[str]) -> None:
    """Rows whose outcomes are known describe an earlier day, so today is no default for them."""
    schema, (sources, _) = encoded.encoder.schema, encoded.encoder.match(tuple(columns))
    dates = encoded.given[:, [field.type == "date" for field in schema.fields]]
    if (np.abs(dates) < LARGEST).any() and sources.keys().isdisjoint(schema.as_of_names):
        raise TrainingError(
            "The model has date fields, and nothing says which day these rows describe: give "
            f"as_of, or add a column {schema.as_of_column or AS_OF!r}."
        )


def _label(
    model: Model, frame: "pl.DataFrame", target: str | None, positive: Positive, as_of: date | None
) -> _Labelled:
    from riskline_models.preparation.cases import pooled_outcomes
    from riskline_models.preparation.columns import is_filled
    from riskline_models.preparation.target import read_target, resolve_recipe

    trained = Recipe.model_validate(model.recipe | {"prevalence": None})
    target = target or trained.target
    if positive is None and name_key(target) == name_key(trained.target):
        positive = trained.positive
    asked = resolve_recipe(frame, Recipe(target=target, positive=positive))
    outcomes = read_target(frame[asked.target], asked.positive)
    encoded = model.encoder.encode_frame(frame, as_of=as_of)
    unlabelled, refused = np.isnan(outcomes), encoded.refused
    warnings = []
    if as_of is None:
        _require_dating(encoded, frame.columns)
    if unlabelled.any():
        warnings.append(f"Rows without an outcome were left out: {unlabelled.sum():,}.")
    warnings += pooled_outcomes(frame[asked.target].filter(outcomes == 0))
    if refused.any():
        errors = encoded.findings(int(refused.argmax()))[1][:_NAMED_FIELDS]
        warnings.append(
            f"Rows that the model refuses were left out: {refused.sum():,} of {len(refused):,}. "
            f"In the first, {'; '.join(error.detail for error in errors)}."
        )
    kept = np.flatnonzero(~unlabelled & ~refused)
    if not len(kept):
        raise TrainingError(" ".join(["No row can be used.", *warnings]))
    frame = frame[kept]
    groups = None
    if grouping := [c for c in (trained.group_column, trained.id_column) if c in frame.columns]:
        codes = frame[grouping[0]].rank("dense").cast(float).to_numpy()
        is_named, own = is_filled(frame[grouping[0]]).to_numpy(), -np.arange(1.0, len(kept) + 1)
        groups = np.unique(np.where(is_named, codes, own), return_inverse=True)[1]
    y = outcomes[kept].astype(np.int64)
    return _Labelled(frame, encoded.values[kept], y, groups, trained, warnings)
