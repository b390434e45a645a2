import dataclasses

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import Normalizer, normalize

from riskline_models.catalog import create_estimator
from riskline_models.errors import BundleError, RecipeError, TrainingError
from riskline_models.methods.mpmu_ann import MPMU
from riskline_models.methods.mpmu_ann.backprop import Shape, backpropagate, descend
from riskline_models.numeric import sigmoid
from riskline_models.scorers.network import UnitRows

SHAPE = Shape(inputs=6, first=5, second=3)


def curved_table(rows, seed=0):
    """The risk hangs on a product, which no linear model can find."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    risks = sigmoid(2 * X[:, 0] * X[:, 1] - 2)
    return X, (rng.random(rows) < risks).astype(int), risks


def small_problem():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(20, 5)), np.ones(20)])
    arrays = rng.normal(0, 0.5, SHAPE.size), X, rng.integers(2, size=20)
    return [array.astype(np.float32) for array in arrays]


def reference_log_odds(weights, X, keep_first=1, keep_second=1):
    first, second, biases, output, linear = SHAPE.layers(weights)
    hidden = np.maximum(X @ first, 0) * keep_first
    return (np.maximum(hidden @ second + biases, 0) * keep_second) @ output + X @ linear


def numerical_gradient(weights, X, y, *masks):
    def loss(weights):
        return np.logaddexp(0, (1 - 2 * y) * reference_log_odds(weights, X, *masks)).mean()

    return (
        np.array([loss(weights + h) - loss(weights - h) for h in 1e-6 * np.eye(len(weights))])
        / 2e-6
    )


@pytest.mark.parametrize("dropout", [0, 0.4])
def test_the_gradient_matches_finite_differences(dropout):
    weights, X, y = small_problem()
    rng = np.random.default_rng(1)
    masks = [((rng.random((20, n)) >= dropout) / (1 - dropout)).astype(np.float32) for n in (5, 3)]
    gradient = np.full_like(weights, np.nan)
    backpropagate(weights, X, y, *masks, gradient)
    np.testing.assert_allclose(gradient, numerical_gradient(weights, X, y, *masks), atol=1e-6)


def test_training_takes_adam_s_steps_on_that_gradient():
    weights, X, y = small_problem()
    state = np.zeros((4, SHAPE.size), dtype=np.float32)
    state[0] = weights
    rates, penalties = np.full_like(weights, 0.01), np.full_like(weights, 0.1)
    keep, starts = np.ones(80, dtype=np.float32), np.zeros(2, dtype=np.int64)
    descend(state, 0, X, y, np.arange(20), starts, 5, 3, 10, keep, rates, penalties, 1.0)
    expected, mean, square = weights.astype(float), 0, 0
    for step, rows in enumerate([slice(0, 10), slice(10, 20)], 1):
        slope = numerical_gradient(expected, X[rows], y[rows]) + 0.1 * expected
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        expected -= 0.01 * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.999**step))
    np.testing.assert_allclose(state[0], expected, atol=2e-5)


def test_the_scorer_is_the_mean_of_its_networks_in_any_batch():
    rng = np.random.default_rng(0)
    members, X = rng.normal(size=(3, SHAPE.size)), rng.normal(size=(300, 5))
    network = SHAPE.export(members)
    expected = [reference_log_odds(w, np.column_stack([X, np.ones(300)])) for w in members]
    np.testing.assert_allclose(network.log_odds(X), np.mean(expected, axis=0), atol=1e-12)
    assert network.log_odds(X).tolist() == [network.log_odds(row[None])[0] for row in X]
    network.validate(5)
    with pytest.raises(BundleError):
        dataclasses.replace(network, output=network.output[:2]).validate(5)


def test_step_one_matches_scikit_learn():
    X = np.array([[3.0, -4.0], [0.0, 0.0], [1e-3, 5e4]])
    np.testing.assert_allclose(UnitRows().apply(X), normalize(X))


def test_steps_two_to_five_give_the_values_worked_on_paper():
    # Five far-apart clusters hold 9 minority and 45 majority rows, so the overall ratio is 0.2.
    minority, majority = [3, 2, 1, 3, 0], [4, 8, 10, 0, 23]
    # Ratios: 0.75; 0.25, under the threshold; 0.1, under the overall; then one class only.
    shifts = np.repeat([0.7 * (0.75 - 0.2), 0, 0, 0, 0], majority)
    centres = 100.0 * np.arange(5)
    places = np.concatenate([np.repeat(centres, majority), np.repeat(centres, minority)])
    X = np.column_stack([places, np.arange(54) / 100])
    y = np.repeat(["term", "preterm"], [45, 9])
    moved, labels = MPMU(clusters=5).fit_resample(X, y)
    np.testing.assert_allclose(moved[:45], X[:45] - shifts[:, None])
    np.testing.assert_array_equal(moved[45:54], X[45:])
    assert labels.tolist() == ["term"] * 45 + ["preterm"] * 45
    assert set(map(tuple, moved[54:])) <= set(map(tuple, X[45:]))
    lower, _ = MPMU(clusters=5, threshold=0).fit_resample(X, y)
    np.testing.assert_allclose(X[:22, 0] - lower[:22, 0], np.repeat([0.385, 0.035, 0], [4, 8, 10]))


@pytest.mark.parametrize(("events", "clusters"), [(10, 8), (18, 6), (82, 6), (45, 2), (50, 2)])
def test_the_imbalance_sets_the_number_of_clusters(events, clusters):
    X = np.random.default_rng(0).normal(size=(100, 3))
    assert len(np.unique(MPMU().fit(X, np.arange(100) < events).labels_)) == clusters


def test_in_a_pipeline_the_sampler_touches_training_rows_only():
    X, y, _ = curved_table(400)
    pipeline = make_pipeline(Normalizer(), MPMU(), LogisticRegression()).fit(X, y)
    by_steps = LogisticRegression().fit(*MPMU().fit_resample(normalize(X), y))
    np.testing.assert_allclose(pipeline.predict_proba(X), by_steps.predict_proba(normalize(X)))


def test_the_sampler_names_what_is_wrong():
    X, y, _ = curved_table(30)
    with pytest.raises(TrainingError, match="two classes"):
        MPMU().fit_resample(X, np.arange(30) % 3)
    with pytest.raises(RecipeError, match="upsampling"):
        MPMU(upsampling=2).fit_resample(X, y)


def test_the_default_finds_an_interaction_and_leaves_out_steps_that_do_not_help():
    X, y, risks = curved_table(6000)
    model = create_estimator("mpmu_ann").fit(X[:3000], y[:3000])
    found = roc_auc_score(y[3000:], model.predict_proba(X[3000:])[:, 1])
    assert found > roc_auc_score(y[3000:], risks[3000:]) - 0.02
    assert model.strength_.coefficient == 0


@pytest.mark.parametrize("restore", [True, False])
def test_upsampling_inflates_risks_unless_the_prior_is_restored(restore):
    X, y, _ = curved_table(3000)
    params = {"upsampling": 1, "coefficient": 0, "restore_prior": restore, "epochs": 20}
    excess = create_estimator("mpmu_ann", params=params).fit(X, y).predict_proba(X)[:, 1] - y
    assert abs(excess.mean()) < 0.02 if restore else excess.mean() > 0.1


def test_the_published_variant_sees_only_a_row_s_direction():
    X, y, _ = curved_table(1000)
    model = create_estimator("mpmu_ann", "published", {"coefficient": 0, "epochs": 30}).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(3 * X), model.predict_proba(X), atol=1e-12)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.75
    assert not model.scorer_.scorer.linear[0, :-1].any()


def test_hundreds_of_idle_columns_do_not_drown_the_few_that_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 500))
    y = rng.random(1300) < sigmoid(1.5 * (X[:, 0] - X[:, 1]))
    model = create_estimator("mpmu_ann").fit(X[:300], y[:300])
    assert roc_auc_score(y[300:], model.predict_proba(X[300:])[:, 1]) > 0.75
