"""The three sentences that open a report, and the limits that close it."""

from typing import Any

from riskline_models.evaluation.sample import Metric
from riskline_models.evaluation.wording import percent
from riskline_models.recipe import Recipe
from riskline_models.schema import Field, Schema

TOO_GOOD_AUC = 0.98

_DOMINANT_SHARE = 0.5
_DOMINANT_LEAD = 3
_FEW_EVENTS = 100


def beats_chance(auc: Metric) -> bool:
    return auc["low"] is not None and auc["low"] > 0.5


def dominant_field(schema: Schema) -> Field | None:
    """Return the field, if any, that outweighs all the others together and each by far."""
    first, *others = sorted(schema.fields, key=lambda field: -field.reliance)
    leads = bool(others) and first.reliance >= _DOMINANT_LEAD * others[0].reliance
    return first if leads and first.reliance > _DOMINANT_SHARE else None


def dominance_question(name: str, reliance: float) -> str:
    return (
        f'One column, "{name}", carries {percent(round(reliance, 2))} of what the model relies on: '
        "is it known at the time of prediction?"
    )


def opening_sentences(report: dict[str, Any]) -> list[str]:
    """Say how well the model ranks, what its threshold does, and what to check first."""
    return [_ranking(report), _flagging(report), _caution(report)]


def limitations(recipe: Recipe, events: int, others: int) -> list[str]:
    stated = list(recipe.limitations)
    if min(events, others) < _FEW_EVENTS:
        stated.append(
            f"The evaluation has {events:,} rows with the event and {others:,} without; with fewer "
            f"than {_FEW_EVENTS} of either, every figure is rough."
        )
    if recipe.prevalence is not None:
        stated.append(
            f"Probabilities and figures assume the stated event rate of "
            f"{percent(recipe.prevalence)}, which the data cannot confirm."
        )
    return [
        *stated,
        "The figures hold for records like those evaluated. Another site, population or period "
        "needs its own validation.",
        "Importances and reasons are associations in the data, not causes: changing a field need "
        "not change the outcome.",
    ]


def _ranking(report: dict[str, Any]) -> str:
    auc, rows = report["metrics"]["auc"], report["data"]["rows"]
    if auc["value"] is None:
        return f"The model cannot be judged on these {rows:,} rows, which all have one outcome."
    figure = f"AUC {auc['value']:.3f}, 95% interval {auc['low']:.3f} to {auc['high']:.3f}"
    if not beats_chance(auc):
        return (
            f"This model is no better than chance on {rows:,} evaluation rows ({figure}), and "
            "should not guide decisions."
        )
    return (
        f"On {rows:,} evaluation rows, the model ranks a record with the event above one without "
        f"it {percent(auc['value'])} of the time, where chance is 50% ({figure})."
    )


def _flagging(report: dict[str, Any]) -> str:
    value = {name: metric["value"] for name, metric in report["metrics"].items()}
    start = f"At its threshold of {percent(report['cuts']['threshold'])} it flags"
    if not value["flagged"]:
        return f"{start} no record, so it finds no event."
    if value["sensitivity"] is None:
        return f"{start} {percent(value['flagged'])} of records."
    return (
        f"{start} {percent(value['flagged'])} of records and finds "
        f"{percent(value['sensitivity'])} of the events; {percent(value['precision'])} of flagged "
        f"records have the event, against {percent(value['prevalence'])} of all."
    )


def _caution(report: dict[str, Any]) -> str:
    metrics = report["metrics"]
    auc, slope, shift = (metrics[k] for k in ("auc", "calibration_slope", "calibration_intercept"))
    if report["dominant"] and beats_chance(auc):
        return dominance_question(report["dominant"]["field"], report["dominant"]["reliance"])
    if (auc["value"] or 0) > TOO_GOOD_AUC:
        return "Results this good are rare: is every column known at the time of prediction?"
    faults = []
    if _departs(shift, 0.0):
        faults.append("too low" if shift["value"] > 0 else "too high")
    if _departs(slope, 1.0):
        faults.append("too cautious" if slope["value"] > 1 else "too extreme")
    verdict = "no clear fault of calibration was found"
    if faults:
        verdict = f"the probabilities are {' and '.join(faults)}, and need recalibrating"
    elif slope["value"] is None or shift["value"] is None:
        verdict = "its calibration cannot be judged further"
    return (
        f"It predicts {percent(metrics['mean_probability']['value'])} on average where "
        f"{percent(metrics['prevalence']['value'])} had the event; {verdict}."
    )


def _departs(metric: Metric, ideal: float) -> bool:
    """On large tables a departure can be certain and yet too small to matter."""
    if metric["value"] is None:
        return False
    return not metric["low"] <= ideal <= metric["high"] and abs(metric["value"] - ideal) > 0.1
