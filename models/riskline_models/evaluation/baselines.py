"""The model beside simpler scores, on the same rows."""

from typing import Any

import numpy as np

from riskline_models.evaluation import curves, metrics
from riskline_models.evaluation.sample import Sample, undefined
from riskline_models.numeric import Floats


def measure_baseline(sample: Sample, name: str, scores: Floats) -> dict[str, Any]:
    """`scores` may have gaps and any scale. `difference` is the model's figure less the score's."""
    known = np.isfinite(scores)
    ours = sample if known.all() else sample.take(known)
    theirs = ours.with_scores(scores[known])
    notes = [] if known.all() else [f"Compared on the {ours.rows:,} rows where it is a number."]
    is_probability = bool(((theirs.scores >= 0) & (theirs.scores <= 1)).all())
    auc = metrics.auc(theirs)
    if auc["value"] is not None and auc["high"] < 0.5:
        theirs, is_probability = ours.with_scores(-theirs.scores), False
        auc = metrics.auc(theirs)
        notes.append("Its lower values go with higher risk, so its order was reversed.")
    measured = {"auc": auc, "pr_auc": metrics.pr_auc(theirs), "brier": metrics.brier(theirs)}
    difference = metrics.compare(ours, theirs)
    if not is_probability:
        measured["brier"] = difference["brier"] = undefined("The score is not a probability.")
    drawn = {}
    if ours.has_both_outcomes:
        drawn["roc"] = curves.roc_curve(theirs)
        if is_probability and known.all():
            drawn["decision"] = curves.decision_curve(theirs, curves.decision_thresholds(ours))
    return {
        "name": name,
        "rows": ours.rows,
        "metrics": measured,
        "difference": difference,
        "curves": drawn,
        "note": " ".join(notes),
    }
