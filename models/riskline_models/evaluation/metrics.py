"""The metrics that need no threshold, each with its 95% interval."""

import math

import numpy as np

from riskline_models.evaluation.sample import Estimate, Metric, Sample, undefined
from riskline_models.numeric import Floats, logit

_ONE_OUTCOME = "It needs rows with the event and rows without it."
_NO_ROWS = "There are no rows."
_PROBABILITY_FLOOR = 1e-15
_NEWTON_STEPS = 50


def measure(sample: Sample) -> dict[str, Metric]:
    return {name: metric(sample) for name, metric in METRICS.items()}


def auc(sample: Sample) -> Metric:
    if not sample.has_both_outcomes:
        return undefined(_ONE_OUTCOME)
    return sample.share_interval(_auc(sample), min(sample.events, sample.rows - sample.events))


def pr_auc(sample: Sample) -> Metric:
    """Average precision."""
    if not sample.has_both_outcomes:
        return undefined(_ONE_OUTCOME)
    _, place, events, others = sample.ranking
    flagged = np.cumsum(events + others)
    precision = np.cumsum(events) / flagged
    value = float(events @ precision) / sample.prevalence
    # A row also moves the precision at every event that is ranked no higher than it.
    reach = np.cumsum((events / flagged)[::-1])[::-1]
    dilution = np.cumsum((events * precision / flagged)[::-1])[::-1]
    slope = sample.y * (precision - value + reach)[place] - dilution[place]
    influence = sample.weights * slope / sample.prevalence
    return sample.share_interval(Estimate(value, influence), sample.events)


def h_measure(sample: Sample) -> Metric:
    """Hand's H: the share of the least expected cost saved, over costs drawn from Beta(2, 2)."""
    if not sample.has_both_outcomes:
        return undefined(_ONE_OUTCOME)
    risk = _hull_risks(sample)[sample.ranking.place]
    cost = sample.mean(_expected_cost(np.abs(sample.y - risk)))
    blind = sample.mean(_expected_cost(np.abs(sample.y - sample.prevalence)))
    ratio = cost.value / blind.value
    influence = (ratio * blind.influence - cost.influence) / blind.value
    return sample.share_interval(Estimate(1 - ratio, influence), sample.events)


def brier(sample: Sample) -> Metric:
    return sample.share_interval(_brier(sample)) if sample.rows else undefined(_NO_ROWS)


def log_loss(sample: Sample) -> Metric:
    if not sample.rows:
        return undefined(_NO_ROWS)
    likelihood = np.where(sample.y == 1, sample.scores, 1 - sample.scores)
    return sample.interval(sample.mean(-np.log(np.maximum(likelihood, _PROBABILITY_FLOOR))), 0.0)


def calibration_slope(sample: Sample) -> Metric:
    """The coefficient of the predicted log-odds in a logistic regression; 1 is ideal."""
    if not sample.has_both_outcomes:
        return undefined(_ONE_OUTCOME)
    log_odds = logit(sample.scores, _PROBABILITY_FLOOR)
    events, others = log_odds[sample.y == 1], log_odds[sample.y == 0]
    if events.min() >= others.max() or others.min() >= events.max():
        return undefined("The probabilities are all equal, or separate the outcomes perfectly.")
    return _last_coefficient(sample, np.vstack([np.ones(sample.rows), log_odds]), 0.0)


def calibration_intercept(sample: Sample) -> Metric:
    """The shift in log-odds that would make the mean prediction right; 0 is ideal."""
    if not sample.has_both_outcomes:
        return undefined(_ONE_OUTCOME)
    log_odds = logit(sample.scores, _PROBABILITY_FLOOR)
    return _last_coefficient(sample, np.ones((1, sample.rows)), log_odds)


def prevalence(sample: Sample) -> Metric:
    return sample.share_interval(sample.mean(sample.y)) if sample.rows else undefined(_NO_ROWS)


def mean_probability(sample: Sample) -> Metric:
    return sample.share_interval(sample.mean(sample.scores)) if sample.rows else undefined(_NO_ROWS)


METRICS = {
    metric.__name__: metric
    for metric in (
        *(auc, pr_auc, h_measure, brier, log_loss),
        *(calibration_slope, calibration_intercept, prevalence, mean_probability),
    )
}


def compare(first: Sample, second: Sample) -> dict[str, Metric]:
    """Return the first's AUC and Brier score less the second's, on the same rows.

    The first is the better one where the AUC's difference is above 0 and the Brier's below.
    """
    if not first.has_both_outcomes:
        return {"auc": undefined(_ONE_OUTCOME), "brier": undefined(_ONE_OUTCOME)}
    differences = {}
    for name, estimator in (("auc", _auc), ("brier", _brier)):
        ours, theirs = estimator(first), estimator(second)
        difference = Estimate(ours.value - theirs.value, ours.influence - theirs.influence)
        differences[name] = first.interval(difference)
    return differences


def _auc(sample: Sample) -> Estimate:
    _, place, events, others = sample.ranking
    event_total, other_total = events.sum(), others.sum()
    others_below = 1 - (np.cumsum(others) - others / 2) / other_total
    events_above = (np.cumsum(events) - events / 2) / event_total
    value = float(events @ others_below / event_total)
    of_event, of_other = (others_below - value) / event_total, (events_above - value) / other_total
    slope = np.where(sample.y == 1, of_event[place], of_other[place])
    return Estimate(value, sample.weights * slope)


def _brier(sample: Sample) -> Estimate:
    return sample.mean((sample.y - sample.scores) ** 2)


def _expected_cost(error: Floats) -> Floats:
    """Integrate c over Beta(2, 2) up to `error`: the costs at which such a row is misjudged."""
    return error * error * error * (2 - 1.5 * error)


def _hull_risks(sample: Sample) -> Floats:
    """For each distinct score, return the event rate on its segment of the ROC's convex hull."""
    ranking = sample.ranking
    found = np.append(0.0, np.cumsum(ranking.events))
    flagged = np.append(0.0, np.cumsum(ranking.events + ranking.others))
    risks = np.empty(len(ranking.scores))
    segments = [(0, len(risks))]
    while segments:
        start, end = segments.pop()
        rate = (found[end] - found[start]) / (flagged[end] - flagged[start])
        height = found[start:end] - rate * flagged[start:end]
        peak = int(height.argmax())
        if height[peak] - height[0] > 1e-11:
            segments += [(start, start + peak), (start + peak, end)]
        else:
            risks[start:end] = rate
    return risks


def _last_coefficient(sample: Sample, terms: Floats, offset: Floats | float) -> Metric:
    """Fit a logistic regression on the rows of `terms`, by Newton's method with step halving."""
    coefficients, step = np.zeros(len(terms)), np.zeros(len(terms))
    best = math.inf
    for _ in range(_NEWTON_STEPS):
        log_odds = np.clip((coefficients + step) @ terms + offset, -700, 700)
        odds = np.exp(log_odds)
        loss = float(sample.weights @ (np.log1p(odds) - sample.y * log_odds))
        if loss > best + 1e-12:
            step /= 2
            continue
        coefficients, best = coefficients + step, loss
        risk = odds / (1 + odds)
        residuals = sample.weights * (sample.y - risk)
        inverse = np.linalg.pinv((terms * (sample.weights * risk / (1 + odds))) @ terms.T)
        step = inverse @ (terms @ residuals)
        largest = np.abs(step).max()
        if largest < 1e-5 * (1 + np.abs(coefficients).max()):
            value = float((coefficients + step)[-1])
            return sample.interval(Estimate(value, inverse[-1] @ terms * residuals))
        step *= min(1.0, (5 + np.abs(coefficients).max()) / largest)
    return undefined("The regression behind it did not converge.")
