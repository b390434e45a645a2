"""Whether a model may go live without a person looking at it first."""

from collections.abc import Sequence
from typing import Any

from riskline_models.evaluation.summary import TOO_GOOD_AUC, beats_chance, dominance_question


def with_verdict(report: dict[str, Any], warnings: Sequence[str]) -> dict[str, Any]:
    """Add `sound`, and `warnings` with the gravest first."""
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
    else:
        doubt = None
    first = [doubt] if doubt else []
    if dominant and beats_chance(auc):
        first.append(dominance_question(dominant["field"], dominant["reliance"]))
    reason = doubt or f"Its AUC is above chance and no higher than {TOO_GOOD_AUC}."
    return report | {
        "sound": {"value": doubt is None, "reason": reason},
        "dominant": dominant if beats_chance(auc) else None,
        "warnings": [*first, *warnings],
    }
