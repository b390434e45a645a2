"""A model's report: plain JSON made of aggregates, with no row and no identifier."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from riskline_models.evaluation import subgroups, summary
from riskline_models.evaluation.baselines import measure_baseline
from riskline_models.evaluation.curves import build_curves
from riskline_models.evaluation.distribution import describe_distribution
from riskline_models.evaluation.metrics import measure
from riskline_models.evaluation.points import (
    Points,
    cell_shares,
    metrics_at,
    nearest,
    operating_points,
    thresholds_flagging,
)
from riskline_models.evaluation.sample import Metric, Sample, undefined
from riskline_models.model import BANDS, Cuts, Model
from riskline_models.numeric import Floats, Integers
from riskline_models.recipe import Recipe
from riskline_models.spelling import read_number

if TYPE_CHECKING:
    import polars as pl

_TABLE_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75)
_PERCENTILES = np.arange(1, 100) / 100
_TOP_SHARE = 0.1


def build_report(
    model: Model,
    *,
    y: Integers,
    probabilities: Floats,
    values: Floats,
    frame: "pl.DataFrame",
    recipe: Recipe,
    groups: Integers | None = None,
    weights: Floats | None = None,
    baselines: Mapping[str, Floats] | None = None,
    training_values: Floats | None = None,
) -> dict[str, Any]:
    """Report on predictions for rows that the model was not fitted on.

    `y`, `probabilities`, `values`, `frame`, `groups`, `weights` and each of `baselines` are
    aligned. The recipe's `baseline_column` is read from `frame`. `training_values` are the rows
    that drift is measured against, where those are more than `values` and need no weights.
    """
    sample = Sample(y, probabilities, groups, weights)
    cuts = model.cuts
    points = operating_points(sample, also=(cuts.threshold, cuts.medium, cuts.high))
    scores = dict(baselines or {})
    if recipe.baseline_column is not None and recipe.baseline_column in frame.columns:
        scores.setdefault(recipe.baseline_column, _numbers(frame[recipe.baseline_column]))
    dominant = summary.dominant_field(model.schema)
    fields = sorted(model.schema.fields, key=lambda field: -field.reliance)
    usual = values if training_values is None or weights is not None else training_values
    report = {
        "data": {
            "rows": sample.rows,
            "events": sample.events,
            "groups": None if groups is None else sample.units,
            "stated_prevalence": sample.prevalence if sample.is_weighted else None,
        },
        "metrics": measure(sample) | _top_decile(points),
        "dominant": dominant and {"field": dominant.name, "reliance": dominant.reliance},
        "importances": [{"field": field.name, "reliance": field.reliance} for field in fields],
        "baselines": [measure_baseline(sample, name, score) for name, score in scores.items()],
        "subgroups": _subgroups(model, sample, values, frame, recipe),
        "limitations": summary.limitations(recipe, sample.events, sample.rows - sample.events),
        "curves": build_curves(sample) if sample.has_both_outcomes else {},
        "points": points,
        "distribution": describe_distribution(model.schema, usual, sample.scores, weights),
    }
    return with_cuts(report, cuts)


def with_cuts(report: dict[str, Any], cuts: Cuts) -> dict[str, Any]:
    """Return the report as it is under other cuts. It needs no data, and `report` is unchanged."""
    points = report["points"]
    refreshed = report | {
        "cuts": cuts.model_dump() | {"measured_at": _stored(points, cuts.threshold)},
        "metrics": report["metrics"] | metrics_at(points, cuts.threshold),
        "thresholds": _threshold_table(points, cuts.threshold),
        "bands": _band_table(points, cuts),
        "subgroups": _subgroups_at(report["subgroups"], cuts.threshold),
    }
    refreshed.pop("summary", None)
    return {"summary": summary.opening_sentences(refreshed)} | refreshed


def _stored(points: Points, threshold: float) -> float:
    return float(points["thresholds"][nearest(points, threshold)])


def _nearest_flagging(points: Points, shares: tuple[float, ...]) -> list[float]:
    """Return the stored thresholds that come closest to flagging these shares, and flag some."""
    flagged = cell_shares(points)[:2].sum(axis=0)
    flagged[flagged == 0] = np.inf
    return [points["thresholds"][np.abs(flagged - share).argmin()] for share in shares]


def _top_decile(points: Points) -> dict[str, Metric]:
    top = metrics_at(points, _nearest_flagging(points, (_TOP_SHARE,))[0])
    if abs(top["flagged"]["value"] - _TOP_SHARE) > _TOP_SHARE / 2:
        tied = undefined("Too many records share a probability to single out a tenth.")
        return {"hit_rate": tied, "top_decile_lift": tied}
    return {"hit_rate": top["precision"], "top_decile_lift": top["lift"]}


def _threshold_table(points: Points, threshold: float) -> list[dict[str, Any]]:
    chosen = _stored(points, threshold)
    return [
        {"threshold": cut, "chosen": cut == chosen}
        | {name: metric["value"] for name, metric in metrics_at(points, cut).items()}
        for cut in sorted({chosen, *_nearest_flagging(points, _TABLE_SHARES)}, reverse=True)
    ]


def _band_table(points: Points, cuts: Cuts) -> list[dict[str, Any]]:
    starts = (0.0, cuts.medium, cuts.high)
    from_start = cell_shares(points)[:2, [nearest(points, start) for start in starts]]
    events, others = (-np.diff(from_start, append=0)).tolist()
    return [
        {
            "band": band,
            "from": start,
            "share": event + other,
            "event_rate": event / (event + other) if event + other else None,
            "share_of_events": event / points["prevalence"] if points["events"] else None,
        }
        for band, start, event, other in zip(BANDS, starts, events, others, strict=True)
    ]


def _subgroups(
    model: Model, sample: Sample, values: Floats, frame: "pl.DataFrame", recipe: Recipe
) -> dict[str, Any]:
    quantiles = thresholds_flagging(sample, _PERCENTILES)
    thresholds = np.unique([*_PERCENTILES, *quantiles, model.cuts.threshold])
    names, columns = model.schema.names, []
    for name in dict.fromkeys(recipe.subgroups or subgroups.default_columns(model.schema)):
        if name in names:
            position = names.index(name)
            column = np.ascontiguousarray(values[:, position])
            partition = subgroups.partition_field(model.schema.fields[position], column)
        elif name in frame.columns and name != model.schema.id_column:
            partition = subgroups.partition_column(frame[name])
        else:
            continue
        groups = subgroups.measure_groups(sample, partition, thresholds)
        if recipe.subgroups or sum("metrics" in group for group in groups) > 1:
            columns.append({"column": name, "groups": groups})
    return {"columns": columns, "thresholds": thresholds.tolist()}


def _subgroups_at(section: dict[str, Any], threshold: float) -> dict[str, Any]:
    def refresh(group: dict[str, Any]) -> dict[str, Any]:
        if "suppressed" in group:
            return group
        at_cut = metrics_at(group["points"] | {"thresholds": section["thresholds"]}, threshold)
        kept = {name: at_cut[name] for name in ("sensitivity", "specificity", "precision")}
        return group | {"metrics": group["metrics"] | kept}

    columns = [c | {"groups": list(map(refresh, c["groups"]))} for c in section["columns"]]
    return section | {"columns": columns, "measured_at": _stored(section, threshold)}


def _numbers(series: "pl.Series") -> Floats:
    if series.dtype.is_numeric():
        return series.cast(float).to_numpy()
    return np.array([read_number(str(cell)) for cell in series], dtype=np.float64)
