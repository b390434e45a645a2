"""How sure a report can be, and whether its model may go live without a person looking."""

from collections.abc import Sequence
from typing import Any

from riskline_models.evaluation.sample import Z
from riskline_models.evaluation.summary import TOO_GOOD_AUC, beats_chance, dominance_question

_RANKING_METRICS = ("auc", "pr_auc", "h_measure")
_LEAST_ADDED_VARIANCE, _CLEAR_SIGNAL = 0.15, 5.0


def allow_for_folds(metrics: dict[str, Any], overlap: float) -> dict[str, Any]:
    """Widen intervals that take rows as independent, which cross-validated rows are not.

    Each row is scored by a model that learnt from the others. On noise that doubles the variance,
    and the effect fades as the AUC moves more standard errors above chance. `overlap` is the
    share of a fold's training rows that are also reported on.
    """
    auc = metrics["auc"]
    if auc["value"] is None:
        return metrics
    signal = max(auc["value"] - 0.5, 0.0) * 2 * Z / (auc["high"] - auc["low"])
    fading = (1 - _LEAST_ADDED_VARIANCE) / (1 + (signal / _CLEAR_SIGNAL) ** 2)
    factor = (1 + overlap * (_LEAST_ADDED_VARIANCE + fading)) ** 0.5

    def widen(metric: dict[str, float]) -> dict[str, float]:
        value = metric["value"]
        low, high = (value + factor * (metric[end] - value) for end in ("low", "high"))
        return metric | {"low": max(low, 0.0), "high": min(high, 1.0)}

    return metrics | {name: widen(metrics[name]) for name in _RANKING_METRICS}


def with_verdict(
    report: dict[str, Any], warnings: Sequence[str], doubt: str | None = None
) -> dict[str, Any]:
    """Add `sound`, and `warnings` with the gravest first. `doubt` also makes it unsound."""
    auc, dominant = report["metrics"]["auc"], report["dominant"]
    if auc["value"] is None:
        doubt = "The model cannot be judged, because the rows all have one outcome."
    elif not beats_chance(auc):
        doubt = (
            f"The model is no better than chance: the interval of its AUC, {auc['low']:.3f} to "
            f"{auc['high']:.3f}, is not above 0.5."
        )
    elif auc["value"] > TOO_GOOD_AUC:
        doubt = (
            f"An AUC of {auc['value']:.3f} is too good to be true for most risks. Check that every "
            "column is known at the time of prediction."
        )
    first = [doubt] if doubt else []
    if dominant and beats_chance(auc):
        first.append(dominance_question(dominant["field"], dominant["reliance"]))
    reason = doubt or f"Its AUC is above chance and no higher than {TOO_GOOD_AUC}."
    return report | {
        "sound": {"value": doubt is None, "reason": reason},
        "dominant": dominant if beats_chance(auc) else None,
        "warnings": [*first, *warnings],
    }
