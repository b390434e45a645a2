"""The table of operating points, from which every figure at a threshold is worked out.

It holds counts alone, so a threshold can be moved long after the data are gone.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskline_models.evaluation.sample import Metric, Sample, undefined, wilson_interval
from riskline_models.numeric import Floats

Points = dict[str, Any]
"""Rising `thresholds`, the `true_positives` and `false_positives` at or above each, the totals
`events` and `others`, the `prevalence`, and the `design_effect` by which groups widen variances."""

# Each is a ratio of sums over (true positives, false positives, false negatives, true negatives).
_RATIOS = {
    "sensitivity": ((1, 0, 0, 0), (1, 0, 1, 0), "There are no events."),
    "specificity": ((0, 0, 0, 1), (0, 1, 0, 1), "Every row has the event."),
    "precision": ((1, 0, 0, 0), (1, 1, 0, 0), "No record is flagged."),
    "negative_predictive_value": ((0, 0, 0, 1), (0, 0, 1, 1), "Every record is flagged."),
    "f1": ((2, 0, 0, 0), (2, 1, 1, 0), "There are no events and no record is flagged."),
    "accuracy": ((1, 0, 0, 1), (1, 1, 1, 1), "There are no rows."),
    "error_rate": ((0, 1, 1, 0), (1, 1, 1, 1), "There are no rows."),
    "flagged": ((1, 1, 0, 0), (1, 1, 1, 1), "There are no rows."),
}
_FINE_STEPS = np.arange(1001) / 1000
_FINE_SHARES = np.concatenate([np.arange(1, 50) / 1000, np.arange(10, 200) / 200])


def operating_points(sample: Sample, also: tuple[float, ...] = ()) -> Points:
    """Count at every 0.001 of probability, and at every 0.5% or less of the records."""
    quantiles = thresholds_flagging(sample, _FINE_SHARES)
    return count_at(sample, np.concatenate([_FINE_STEPS, quantiles, also]))


def count_at(sample: Sample, thresholds: ArrayLike) -> Points:
    cuts = np.unique(thresholds)
    points: Points = {"thresholds": cuts.tolist()}
    for name, outcome in (("true_positives", 1), ("false_positives", 0)):
        scores = np.sort(sample.scores[sample.y == outcome])
        points[name] = (len(scores) - np.searchsorted(scores, cuts)).tolist()
    return points | {
        "events": sample.events,
        "others": sample.rows - sample.events,
        "prevalence": sample.prevalence,
        "design_effect": _design_effect(sample),
    }


def thresholds_flagging(sample: Sample, shares: Floats) -> Floats:
    """Return thresholds that flag about these shares, rounded so that none is a row's own score."""
    ranking = sample.ranking
    places = np.searchsorted(np.cumsum(ranking.events + ranking.others), shares)
    scores = ranking.scores[np.minimum(places, len(ranking.scores) - 1)].tolist()
    return np.array([float(f"{s:.4g}") if s < 0.9 else 1 - float(f"{1 - s:.3g}") for s in scores])


def cell_shares(points: Points) -> Floats:
    """Return the population's shares of the four cells, of shape (4, thresholds)."""
    return _counts(points, slice(None)) * _cell_weights(points)[:, None]


def nearest(points: Points, threshold: float) -> int:
    return int(np.abs(np.array(points["thresholds"]) - threshold).argmin())


def metrics_at(points: Points, threshold: float) -> dict[str, Metric]:
    """Return the metrics of flagging at the stored point nearest to `threshold`."""
    place = nearest(points, threshold)
    counts, weights = _counts(points, slice(place, place + 1))[:, 0], _cell_weights(points)
    metrics = {}
    for name, (top, bottom, reason) in _RATIOS.items():
        above, below = weights * top, weights * bottom
        if not (total := counts @ below):
            metrics[name] = undefined(reason)
            continue
        value = float(counts @ above / total)
        variance = float(counts @ ((above - value * below) / total) ** 2)
        effect = points["design_effect"]
        metrics[name] = wilson_interval(value, variance * effect, counts @ np.sign(bottom) / effect)
    # Lift is precision over prevalence, and the prevalence is the far surer of the two.
    metrics["lift"] = undefined("No record is flagged, or there are no events.")
    if metrics["precision"]["value"] is not None and points["events"]:
        metrics["lift"] = {k: v / points["prevalence"] for k, v in metrics["precision"].items()}
    return metrics


def _counts(points: Points, places: slice) -> Floats:
    found = np.array(points["true_positives"][places], dtype=np.float64)
    alarms = np.array(points["false_positives"][places], dtype=np.float64)
    return np.array([found, alarms, points["events"] - found, points["others"] - alarms])


def _cell_weights(points: Points) -> Floats:
    event = points["prevalence"] / max(points["events"], 1)
    other = (1 - points["prevalence"]) / max(points["others"], 1)
    return np.array([event, other, event, other])


def _design_effect(sample: Sample) -> float:
    """Return the most that groups inflate the variance of a cell's share, over three thresholds."""
    if sample.groups is None:
        return 1.0
    effects = [1.0]
    for threshold in np.quantile(sample.scores, [0.5, 0.75, 0.9]):
        cells = 2 * sample.y + (sample.scores >= threshold)
        for cell in range(4):
            influence = sample.mean((cells == cell).astype(np.float64)).influence
            if (independent := float(influence @ influence)) > 1e-20:
                effects.append(sample.variance(influence) / independent)
    return max(effects)
