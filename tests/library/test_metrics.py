import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics as reference
from statsmodels.stats.proportion import proportion_confint

from riskline_models.evaluation.metrics import METRICS, auc, compare, measure
from riskline_models.evaluation.points import metrics_at, operating_points
from riskline_models.evaluation.sample import Sample, Z
from riskline_models.numeric import logit, sigmoid


def draw(rows=1500, seed=0, decimals=12):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1, 1.3, rows)
    y = (rng.random(rows) < sigmoid(log_odds)).astype(int)
    return y, sigmoid(1.3 * log_odds + 0.4).round(decimals).clip(0.01, 0.99)


def width(metric):
    return metric["high"] - metric["low"]


def all_metrics(sample):
    return measure(sample) | metrics_at(operating_points(sample), 0.3)


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("event_weight", [None, 0.2])
def test_values_equal_scikit_learns(decimals, event_weight):
    y, p = draw(decimals=decimals)
    weights = None if event_weight is None else np.where(y, event_weight, 1.0)
    found = all_metrics(Sample(y, p, weights=weights))
    for name, function, predicted in [
        ("auc", reference.roc_auc_score, p),
        ("pr_auc", reference.average_precision_score, p),
        ("brier", reference.brier_score_loss, p),
        ("log_loss", reference.log_loss, p),
        ("sensitivity", reference.recall_score, p >= 0.3),
        ("precision", reference.precision_score, p >= 0.3),
        ("f1", reference.f1_score, p >= 0.3),
        ("accuracy", reference.accuracy_score, p >= 0.3),
        ("error_rate", reference.zero_one_loss, p >= 0.3),
    ]:
        assert found[name]["value"] == pytest.approx(function(y, predicted, sample_weight=weights))
    specificity = reference.recall_score(1 - y, p < 0.3, sample_weight=weights)
    assert found["specificity"]["value"] == pytest.approx(specificity)


def test_calibration_equals_statsmodels_with_clustered_errors():
    y, p = draw()
    groups = np.arange(len(y)) // 2
    found = measure(Sample(y, p, groups))
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    family = sm.families.Binomial()
    slope = sm.GLM(y, sm.add_constant(logit(p)), family).fit(**options)
    intercept = sm.GLM(y, np.ones(len(y)), family, offset=logit(p)).fit(**options)
    for name, fit in [("calibration_slope", slope), ("calibration_intercept", intercept)]:
        assert found[name]["value"] == pytest.approx(fit.params[-1])
        assert width(found[name]) == pytest.approx(np.ptp(fit.conf_int()[-1]), rel=0.005)


def test_calibration_converges_on_wildly_wrong_probabilities():
    y, p = draw()
    right, wrong = measure(Sample(y, p)), measure(Sample(y, sigmoid(logit(p) - 14)))
    shift = wrong["calibration_intercept"]["value"] - right["calibration_intercept"]["value"]
    assert shift == pytest.approx(14, abs=1e-3)
    assert wrong["calibration_slope"] == pytest.approx(right["calibration_slope"], abs=1e-3)


@pytest.mark.parametrize("decimals", [1, 12])
def test_h_measure_equals_its_definition(decimals):
    y, p = draw(decimals=decimals)
    alarms, found, _ = reference.roc_curve(y, p)
    rate, costs = y.mean(), np.linspace(0, 1, 4001)
    losses = np.outer(costs, (1 - rate) * alarms) + np.outer(1 - costs, rate * (1 - found))
    blind = np.minimum(costs * (1 - rate), (1 - costs) * rate)
    density = stats.beta.pdf(costs, 2, 2)
    expected = 1 - (losses.min(axis=1) @ density) / (blind @ density)
    assert measure(Sample(y, p))["h_measure"]["value"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.95])
def test_a_shares_interval_is_wilsons(threshold):
    y, p = draw()
    found = metrics_at(operating_points(Sample(y, p)), threshold)["sensitivity"]
    expected = proportion_confint((p[y == 1] >= threshold).sum(), y.sum(), method="wilson")
    assert (found["low"], found["high"]) == pytest.approx(expected)


def test_comparison_equals_delong_and_the_paired_t_test():
    y, first = draw(decimals=2)
    second = sigmoid(logit(first) + np.random.default_rng(1).normal(size=len(y)))
    wins = [(np.sign(p[y == 1, None] - p[y == 0]) + 1) / 2 for p in (first, second)]
    gains = wins[0] - wins[1]
    error = np.hypot(stats.sem(gains.mean(axis=0)), stats.sem(gains.mean(axis=1)))
    found = compare(Sample(y, first), Sample(y, second))
    assert found["auc"]["value"] == pytest.approx(gains.mean())
    assert width(found["auc"]) == pytest.approx(2 * Z * error, rel=0.005)
    paired = stats.ttest_rel((y - first) ** 2, (y - second) ** 2).confidence_interval()
    assert (found["brier"]["low"], found["brier"]["high"]) == pytest.approx(tuple(paired))


@pytest.mark.parametrize("copies", [1, 3])
def test_intervals_cover_the_truth(copies):
    truth = all_metrics(Sample(*draw(400_000, seed=1000)))
    covered = dict.fromkeys(truth, 0)
    for seed in range(150):
        y, p = (np.repeat(column, copies) for column in draw(800, seed))
        groups = None if copies == 1 else np.arange(len(y)) // copies
        for name, metric in all_metrics(Sample(y, p, groups)).items():
            covered[name] += metric["low"] <= truth[name]["value"] <= metric["high"]
    assert min(covered.values()) >= 0.88 * 150, covered


def test_copies_of_a_row_add_no_certainty():
    y, p = draw()
    once = all_metrics(Sample(y, p))
    repeated = all_metrics(Sample(np.repeat(y, 5), np.repeat(p, 5), np.arange(5 * len(y)) // 5))
    for name, metric in once.items():
        assert width(repeated[name]) == pytest.approx(width(metric), rel=0.01), name


def test_a_perfect_auc_on_few_rows_is_not_certain():
    assert auc(Sample([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9]))["low"] < 0.5


@pytest.mark.parametrize(
    ("y", "p", "name"),
    [
        ([0, 0, 0], [0.1, 0.2, 0.3], "auc"),
        ([1, 1], [0.1, 0.2], "h_measure"),
        ([0, 1, 0], [0.2, 0.2, 0.2], "calibration_slope"),
        ([0, 0, 1], [0.0, 0.2, 1.0], "calibration_slope"),
        ([], [], "brier"),
    ],
)
def test_an_undefined_metric_is_null_with_a_reason(y, p, name):
    found = measure(Sample(y, p))
    assert set(found) == set(METRICS)
    assert found[name]["value"] is None and found[name]["reason"]
