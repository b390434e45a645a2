import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor

from riskline_models.catalog import create_estimator

SHARED = {
    "code_counts": (0, 0, 0, 3),
    "column_names": ("age", "weight", "noise", "ward"),
    "level_names": ((), (), (), ("east", "north", "west")),
}


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    age, ward = rng.normal(50, 10, 900), rng.choice(3, 900, p=[0.2, 0.5, 0.3])
    X = np.column_stack([age, age + rng.normal(0, 8, 900), rng.normal(size=900), ward])
    y = (0.08 * age - 0.05 * X[:, 1] + (ward == 2) - 2 + rng.logistic(size=900) > 0).astype(int)
    return X, y, sm.add_constant(np.column_stack([X[:, :3], ward == 0, ward == 2]))


def read(model, title):
    found = next(table for table in model.diagnostics()["tables"] if table["title"] == title)
    return dict(zip(found["columns"], zip(*found["rows"], strict=True), strict=True))


@pytest.mark.parametrize("variant", ["default", "published"])
def test_inference_matches_statsmodels(table, variant):
    X, y, design = table
    model = create_estimator("logistic", variant, **SHARED).fit(X, y)
    ours, reference = read(model, "Odds ratios"), sm.Logit(y, design).fit(disp=0)
    assert (ours["Term"][-1], ours["Against"][-1]) == ("ward = west", "north")
    assert ours["Coefficient"] == pytest.approx(reference.params[1:])
    assert ours["Standard error"] == pytest.approx(reference.bse[1:])
    assert ours["Wald"] == pytest.approx(reference.tvalues[1:] ** 2)
    assert ours["Low"] == pytest.approx(np.exp(reference.conf_int()[1:, 0]))
    assert ours["VIF"] == pytest.approx([variance_inflation_factor(design, i) for i in range(1, 6)])
    tenths = np.array_split(np.argsort(reference.predict()), 10)
    counts = np.array([(y[rows].sum(), reference.predict()[rows].sum()) for rows in tenths])
    lack = (np.diff(counts)[:, 0] ** 2 / (counts[:, 1] * (1 - counts[:, 1] / 90))).sum()
    assert read(model, "Tests")["Chi-square"][:2] == pytest.approx([reference.llr, lack])


def test_published_model_is_the_refit_on_significant_columns(table):
    X, y, design = table
    model = create_estimator("logistic", "published", **SHARED).fit(X, y)
    reference = sm.Logit(y, np.delete(design, 3, axis=1)).fit(disp=0)
    assert model.predict_proba(X)[:, 1] == pytest.approx(reference.predict())


def test_groups_get_clustered_errors(table):
    X, y, design = table
    groups = np.arange(len(y)) // 3
    model = create_estimator("logistic", **SHARED).fit(X, y, groups)
    reference = sm.Logit(y, design).fit(disp=0, cov_type="cluster", cov_kwds={"groups": groups})
    assert read(model, "Odds ratios")["Standard error"] == pytest.approx(reference.bse[1:])


@pytest.mark.parametrize("weights", [(1, 0), (1, -1)])
def test_separation_gets_a_message_and_a_ridge_fit(weights):
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = create_estimator("logistic", "published").fit(X, X @ weights > 0)
    assert "Perfect separation" in model.diagnostics()["facts"]
    assert model.score(X, X @ weights > 0) > 0.9
    assert np.abs(model.scorer_.log_odds(X)).max() < 60


def test_only_a_bent_effect_gets_a_curve():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = X[:, 0] + X[:, 1] ** 2 - 1 + rng.logistic(size=3000) > 0
    facts = create_estimator("logistic").fit(X, y).diagnostics()["facts"]
    assert facts["Columns with a curved effect"] == "x1"


def test_a_pickle_holds_no_rows(table):
    X, y, _ = table
    assert X[0].tobytes() not in pickle.dumps(create_estimator("logistic", **SHARED).fit(X, y))
