"""Placing the threshold and the bands on a table of operating points."""

from typing import cast

import numpy as np

from riskline_models.errors import RecipeError
from riskline_models.evaluation.points import Points, cell_shares
from riskline_models.evaluation.wording import percent
from riskline_models.model import Cuts
from riskline_models.recipe import BandRules, CutRule

_ROUNDING = 1e-9


def choose_cuts(
    points: Points, threshold_rule: CutRule | float | None, band_rules: BandRules | None
) -> Cuts:
    """Apply the rules. The defaults depend on the event rate alone, so they are not tuned."""
    average = float(points["prevalence"])
    above_average = _rounded(average), "the average risk"
    threshold, why = above_average if threshold_rule is None else _place(points, threshold_rule)
    if band_rules is not None:
        medium, high = _place(points, band_rules.medium), _place(points, band_rules.high)
    elif average <= 1 / 3:
        medium, high = above_average, (_rounded(2 * average), "twice the average risk")
    else:
        halfway = _rounded((1 + average) / 2)
        medium, high = above_average, (halfway, "halfway from the average risk to certainty")
    bands = (
        f"Medium from {percent(medium[0])}, {medium[1]}; high from {percent(high[0])}, {high[1]}."
    )
    if medium[0] > high[0]:
        raise RecipeError(f"The medium band must not start above the high band. {bands}")
    return Cuts(
        threshold=threshold,
        medium=medium[0],
        high=high[0],
        threshold_rule=f"Records are flagged from {percent(threshold)}, {why}.",
        band_rule=bands,
    )


def _place(points: Points, rule: CutRule | float) -> tuple[float, str]:
    if not isinstance(rule, CutRule):
        rule = CutRule(value=rule)
    found, alarms, missed, _ = cell_shares(points)
    thresholds = points["thresholds"]
    if rule.sensitivity is not None:
        enough = np.flatnonzero(found >= (rule.sensitivity - _ROUNDING) * (found + missed))
        why = f"the highest cut that finds at least {percent(rule.sensitivity)} of the events"
        return thresholds[enough[-1]], why
    if rule.capacity is not None:
        within = np.flatnonzero(found + alarms <= rule.capacity + _ROUNDING)
        why = f"the lowest cut that takes in at most {percent(rule.capacity)} of the records"
        return thresholds[within[0] if len(within) else -1], why
    if rule.cost_ratio is not None:
        why = f"which costs least if a missed event costs {rule.cost_ratio:g} times a false alarm"
        return 1 / (1 + rule.cost_ratio), why
    return cast(float, rule.value), "a value that was given"


def _rounded(probability: float) -> float:
    """Round to a stored step where that changes little, so that the report's counts are exact."""
    step = round(probability, 3)
    return step if 0.02 <= step <= 0.98 else float(f"{probability:.6g}")
