import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine

from riskline_models.catalog import create_estimator
from riskline_models.methods.lvq import train_codebook


def test_the_nearest_vector_is_pulled_by_its_class_and_pushed_by_another():
    vectors, both = np.array([[0.0], [10.0]]), np.array([0, 1])
    train_codebook(vectors, both, np.array([[2.0], [3.0]]), both, both, 0.5)
    assert vectors.tolist() == [[0.5], [10.0]]


@pytest.mark.parametrize("variant", ["default", "published"])
def test_three_classes(variant):
    X, y = load_wine(return_X_y=True)
    model = create_estimator("lvq", variant).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.88
    assert model.contains_training_rows == (variant == "published")


def test_no_default_prototype_is_a_row_even_in_a_class_of_one():
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) == 0
    model = create_estimator("lvq", params={"steps": 1}).fit(X, y)
    rows = model.scorer_.prepare(X) * model.prototypes_.stretch
    assert cdist(rows, model.prototypes_.vectors).min() > 1e-3
