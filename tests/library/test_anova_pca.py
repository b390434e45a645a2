import numpy as np
import pytest
from scipy.stats import f_oneway
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import minmax_scale, scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from riskline_models.catalog import create_estimator
from riskline_models.methods.anova_pca import AnovaPCASelector


@pytest.fixture
def table():
    """The classes differ along the direction of least variance."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5))
    y = (X[:, 1] + rng.normal(0, 0.5, 400) > 0).astype(int)
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    return X, y


def test_ranking_matches_the_references(table):
    X, y = table
    selector = AnovaPCASelector(scaling="range", bootstraps=2).fit(X, y)
    Z = minmax_scale(PCA().fit_transform(scale(X)))
    assert selector.selection_.f_values == pytest.approx(f_classif(Z, y)[0])
    assert selector.selection_.f_values == pytest.approx(f_oneway(Z[y == 0], Z[y == 1]).statistic)
    assert selector.transform(X)[:, 0] == pytest.approx(Z[:, 4])


def test_the_cut_by_variance_matches_scikit_learn(table):
    X, y = table
    selector = AnovaPCASelector(scaling="range", ranking="variance", bootstraps=1)
    reference = minmax_scale(PCA(0.95).fit_transform(scale(X)))
    assert selector.fit_transform(X, y) == pytest.approx(reference)


@pytest.mark.parametrize(
    ("name", "reference"), [("svm", SVC()), ("tree", DecisionTreeClassifier(random_state=0))]
)
def test_published_scorers_match_scikit_learn(table, name, reference):
    X, y = table
    params = {"classifier": name, "bootstraps": 2}
    model = create_estimator("anova_pca", "published", params).fit(X[:300], y[:300])
    Z = model.scorer_.prepare(X)
    assert (model.predict(X) == reference.fit(Z[:300], y[:300]).predict(Z)).all()
    assert model.contains_training_rows == (name == "svm")


def test_the_selector_passes_the_estimator_checks():
    check_estimator(AnovaPCASelector(bootstraps=1, random_features=16), on_skip=None)
