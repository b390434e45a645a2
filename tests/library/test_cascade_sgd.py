import dataclasses

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import PolynomialFeatures, maxabs_scale

from benchmarks.reproduction.cascade_sgd import ABLATIONS, ChainedCascade
from riskline_models.catalog import create_estimator, resolve_params
from riskline_models.catalog.cascade_sgd import CascadeSgdParameters
from riskline_models.errors import BundleError
from riskline_models.methods.cascade_sgd.balancing import balance
from riskline_models.methods.cascade_sgd.levels import Grower, Setting
from riskline_models.methods.cascade_sgd.polynomial import Polynomial
from riskline_models.methods.cascade_sgd.sgd import averaged_sgd, plain_sgd
from riskline_models.methods.columns import Rows
from riskline_models.numeric import sigmoid


def table(rows, columns=4, interaction=1.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    risks = sigmoid(X[:, 0] + interaction * X[:, -1] * X[:, -2] - 1.5)
    return X, (rng.random(rows) < risks).astype(int), risks


def expand(Z):
    return PolynomialFeatures(include_bias=False).fit_transform(Z)


def descend(solver, X, y, alpha, epochs):
    features = np.column_stack([X, np.ones(len(X))]).astype(np.float32)
    return solver(features, y.astype(np.float32), np.zeros(len(y), np.float32), alpha, epochs)


@pytest.mark.parametrize("share", [0.95, 1])
@pytest.mark.parametrize(
    ("scaling", "passes"),
    [("max_abs", "probability"), ("max_abs", "label"), ("standard", "log_odds")],
)
def test_the_collapsed_cascade_equals_the_expanded_one(scaling, passes, share):
    X, y, _ = table(700)
    X = X * [1, 10, 0.5, 3] + [5, 0, -1, 2]
    options = {"scaling": scaling, "passes": passes, "alpha": 0.01}
    params = CascadeSgdParameters(**resolve_params("cascade_sgd", "published", options))
    grower, setting, Z = (
        Grower(Rows.of(X, y), params, np.random.default_rng(0)),
        Setting(0, share),
        X,
    )
    for level in range(3):
        draft = grower.draft(share)
        weights = draft.solve(setting)
        grower.add(draft, setting, weights)
        scaled = (Z - draft.polynomial.centre) * draft.polynomial.factor
        terms = np.column_stack([expand(scaled), np.ones(len(X))])
        log_odds = (terms if share == 1 else terms @ draft.basis) @ weights
        log_odds += Z[:, -1] if level and passes == "log_odds" else 0
        np.testing.assert_allclose(grower.cascade().log_odds(X), log_odds, atol=1e-9)
        passed = {
            "probability": sigmoid(log_odds),
            "label": log_odds > 0,
            "log_odds": np.clip(log_odds, -12, 12),
        }
        Z = np.column_stack([Z, passed[passes]])
    cascade = grower.cascade()
    assert cascade.log_odds(X).tolist() == [cascade.log_odds(row[None])[0] for row in X]
    cascade.validate(4)
    with pytest.raises(BundleError):
        dataclasses.replace(cascade, paired=cascade.paired + 2).validate(4)


def test_a_level_s_components_are_scikit_learn_s():
    X = np.random.default_rng(0).gamma([1, 2, 5, 20], size=(20_000, 4))
    polynomial = Polynomial(np.zeros(4), 1 / X.max(axis=0), np.arange(4))
    inputs = X.T.astype(np.float32)
    counts = np.repeat([1, 2, 4], [15_000, 4000, 1000])
    components = polynomial.project(inputs, polynomial.principal_axes(inputs, counts, 0.95)[0])
    terms = expand(maxabs_scale(X))
    expected = PCA(0.95).fit(np.repeat(terms, counts, axis=0)).transform(terms)
    np.testing.assert_allclose(np.abs(components[:, :-1]), np.abs(expected), atol=1e-3)


def test_plain_sgd_takes_scikit_learn_s_steps_and_stops_when_it_does():
    X, y, _ = table(2000)
    reference = SGDClassifier("log_loss", alpha=0.01, shuffle=False).fit(X, y)
    expected = np.append(reference.coef_, reference.intercept_)
    np.testing.assert_allclose(descend(plain_sgd, X, y, 0.01, 100), expected, atol=1e-4)


def test_plain_sgd_settles_on_a_short_sample():
    X, y, _ = table(120)
    X = maxabs_scale(X)
    weights = descend(plain_sgd, X, y, 1e-4, 10)
    reference = LogisticRegression(C=1 / (1e-4 * len(y))).fit(X, y).predict_proba(X)[:, 1]
    assert np.abs(sigmoid(X @ weights[:-1] + weights[-1]) - reference).mean() < 0.05


def test_averaged_sgd_reaches_the_optimum_whatever_the_components_scales():
    X, y, _ = table(5000)
    X = X * [0.1, 1, 10, 100]
    reference = LogisticRegression(C=1 / (1e-3 * len(y)), solver="newton-cholesky").fit(X, y)
    weights = descend(averaged_sgd, X, y, 1e-3, 30)
    assert np.abs(X @ weights[:-1] + weights[-1] - reference.decision_function(X)).max() < 0.03


def test_the_published_cascade_is_as_accurate_as_the_same_steps_from_scikit_learn():
    X, y, _ = table(8000)
    ours = create_estimator("cascade_sgd", "published", {"rows_per_class": None})
    aucs = [
        roc_auc_score(y[6000:], model.fit(X[:6000], y[:6000]).predict_proba(X[6000:])[:, 1])
        for model in (ours, ChainedCascade(0))
    ]
    assert aucs[0] == pytest.approx(aucs[1], abs=0.015)


@pytest.mark.parametrize(
    ("name", "rows", "terms", "reduced"),
    [
        ("Plain SGD", 600, [4], False),
        ("SGD on the polynomial", 600, [14], False),
        ("5 disjoint parts", 120, [14, 20, 27, 35, 44], False),
        ("6 disjoint parts, PCA", 100, [14, 20, 27, 35, 44, 54], True),
        ("3 levels on 70%", 420, [14, 20, 27], False),
        ("Published: 4 levels on 40%, PCA", 240, [14, 20, 27, 35], True),
    ],
)
def test_each_ablation_is_a_choice_of_parameters(name, rows, terms, reduced):
    model = create_estimator("cascade_sgd", "published", ABLATIONS[name]).fit(*table(600)[:2])
    assert [(level.rows, level.terms) for level in model.levels_] == [(rows, n) for n in terms]
    assert {level.components < level.terms for level in model.levels_} == {reduced}


def test_balancing_keeps_the_nearest_majority_and_fills_in_the_minority():
    X = np.concatenate([np.arange(10.0, 40), np.arange(5.0)])[:, None]
    rows = balance(Rows.of(X, np.repeat([0, 1], [30, 5])), 12, seed=0)
    values = rows.take(np.arange(24)).ravel()
    assert np.bincount(rows.y).tolist() == [12, 12]
    assert sorted(values[rows.y == 0]) == list(range(10, 22))
    assert len(np.unique(values[rows.y == 1])) == 12
    assert values[rows.y == 1].max() == 4


def test_the_default_finds_one_product_among_many_columns_within_a_bounded_expansion():
    X, y, risks = table(8000, columns=40)
    model = create_estimator("cascade_sgd").fit(X[:5000], y[:5000])
    found = roc_auc_score(y[5000:], model.predict_proba(X[5000:])[:, 1])
    assert found > roc_auc_score(y[5000:], risks[5000:]) - 0.06
    assert len(model.scorer_.scorer.paired) < 16 + 4


def test_the_default_stays_linear_where_the_risk_is():
    X, y, risks = table(20_000, interaction=0)
    model = create_estimator("cascade_sgd").fit(X, y)
    assert len(model.levels_) == 1
    ours, columns = model.predict_proba(X)[:, 1], model.scorer_.prepare(X)
    unpenalised = LogisticRegression(C=1e4, solver="newton-cholesky").fit(columns, y)
    assert (
        np.abs(ours - risks).mean()
        < np.abs(unpenalised.predict_proba(columns)[:, 1] - risks).mean()
    )
    assert ours.mean() == pytest.approx(y.mean(), abs=0.002)
