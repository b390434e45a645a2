"""The report's curves, as short lists of aggregates."""

from typing import Any

import numpy as np

from riskline_models.evaluation import metrics
from riskline_models.evaluation.points import (
    Points,
    cell_shares,
    count_at,
    thresholds_flagging,
)
from riskline_models.evaluation.sample import Sample
from riskline_models.numeric import Floats

Curve = dict[str, list[float]]

_SHARES = np.arange(1, 100) / 100
_DECISION_STEPS = 60
_CALIBRATION_BINS = 10
_ROWS_PER_BIN = 20


def build_curves(sample: Sample) -> dict[str, Any]:
    points = _percentile_points(sample)
    found, alarms, _, _ = cell_shares(points)[:, ::-1]
    flagged, sensitivity = found + alarms, found / sample.prevalence
    some = flagged > 0
    precision = found[some] / flagged[some]
    return {
        "roc": roc_curve(sample),
        "precision_recall": _curve(sensitivity=sensitivity[some], precision=precision),
        "gains": _curve(flagged=flagged, sensitivity=sensitivity),
        "lift": _curve(flagged=flagged[some], lift=precision / sample.prevalence),
        "calibration": calibration_curve(sample),
        "decision": decision_curve(sample, decision_thresholds(sample)),
    }


def roc_curve(sample: Sample) -> Curve:
    points = _percentile_points(sample)
    return _curve(
        false_positive_rate=np.array(points["false_positives"][::-1]) / points["others"],
        sensitivity=np.array(points["true_positives"][::-1]) / points["events"],
    )


def calibration_curve(sample: Sample) -> Curve:
    """Return the mean prediction and the observed rate in up to ten groups of equal size."""
    count = min(max(sample.rows // _ROWS_PER_BIN, 1), _CALIBRATION_BINS)
    edges = np.quantile(sample.scores, np.arange(1, count) / count)
    bins = np.searchsorted(edges, sample.scores, side="right")
    parts = [sample.take(np.flatnonzero(bins == index)) for index in np.unique(bins)]
    observed = [metrics.prevalence(part) for part in parts]
    return {
        "predicted": [float(part.weights @ part.scores) for part in parts],
        "observed": [rate["value"] for rate in observed],
        "low": [rate["low"] for rate in observed],
        "high": [rate["high"] for rate in observed],
        "rows": [part.rows for part in parts],
    }


def decision_thresholds(sample: Sample) -> Floats:
    """Span the probabilities that the model really gives."""
    top = max(thresholds_flagging(sample, np.array([0.005]))[0], 2 * sample.prevalence)
    return np.linspace(0, min(top, 0.95), _DECISION_STEPS + 1)


def decision_curve(sample: Sample, thresholds: Floats) -> Curve:
    """Return the net benefit of acting on the flagged records, and of acting on all."""
    found, alarms, _, _ = cell_shares(count_at(_ungrouped(sample), thresholds))
    odds = thresholds / (1 - thresholds)
    everyone = sample.prevalence - (1 - sample.prevalence) * odds
    return _curve(threshold=thresholds, net_benefit=found - alarms * odds, flag_all=everyone)


def _percentile_points(sample: Sample) -> Points:
    """Count at every percentile, from everything flagged to nothing."""
    ranking = sample.ranking
    places = np.searchsorted(np.cumsum(ranking.events + ranking.others), _SHARES)
    return count_at(_ungrouped(sample), [-np.inf, *ranking.scores[places], np.inf])


def _ungrouped(sample: Sample) -> Sample:
    """These curves have no intervals, so they need not pay for the groups."""
    return Sample(sample.y, sample.scores, None, sample.weights)


def _curve(**columns: Floats) -> Curve:
    return {name: [float(f"{v:.5g}") for v in column.tolist()] for name, column in columns.items()}
