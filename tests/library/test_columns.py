import dataclasses

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from riskline_models.errors import BundleError
from riskline_models.methods.columns import TrainingColumns, fit_columns


def encode(values, y=None, count=0, scale="nominal", **options):
    X = np.array(values, dtype=float).reshape(len(values), -1)
    y = np.arange(len(X)) % 2 if y is None else y
    return fit_columns(X, y, [count] * X.shape[1], [scale] * X.shape[1], seed=0, **options)


@pytest.mark.parametrize(
    ("scaling", "scaler"),
    [("standard", StandardScaler), ("range", MinMaxScaler), ("max_abs", MaxAbsScaler)],
)
def test_scalings_match_scikit_learn_beyond_the_training_range_too(scaling, scaler):
    X = np.random.default_rng(0).normal(3, 10, (200, 3))
    step, _ = encode(X, scaling=scaling)
    np.testing.assert_allclose(step.apply(5 * X), scaler().fit(X).transform(5 * X), atol=1e-12)


@pytest.mark.parametrize("outlier", [1e9, -1e300])
def test_an_outlier_does_not_flatten_the_other_rows(outlier):
    _, matrix = encode([*np.random.default_rng(0).normal(size=500), outlier])
    assert 0.8 < matrix[:-1].std() < 1.2
    assert np.abs(matrix).max() <= 5


def test_a_column_of_mostly_zeros_keeps_its_other_values_apart():
    _, matrix = encode([0] * 990 + list(range(1, 11)))
    assert np.diff(matrix[-11:, 0]).min() > 0.1


def test_constant_columns_give_nothing():
    assert encode([[7, 1], [7, 2]])[0].sources.tolist() == [1]
    assert encode([[7, 1], [7, 1]])[0].apply(np.array([[9.0, 9.0]])).tolist() == [[0]]


def test_the_measurement_scale_decides_the_encoding():
    codes = [0, 1, 2, 1]
    assert encode(codes, count=3, scaling="none")[1].tolist() == np.eye(3)[codes].tolist()
    assert encode(codes, count=3, scale="ordinal", scaling="none")[1].ravel().tolist() == codes
    assert encode(codes, count=3, drop_commonest=True)[0].levels.tolist() == [0, 2]
    assert encode([0, 1, 0], count=2)[1].ravel().tolist() == [0, 1, 0]


def test_ramps_draw_any_curve():
    values = np.repeat([0.0, 1, 2, 5, 20], 10)
    curve = np.repeat([3.0, -1, 4, 4, 0], 10)
    design = np.column_stack([encode(values, ramps=4)[1], np.ones(50)])
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, curve)[0], curve, atol=1e-9)


def test_thousands_of_levels_give_one_column_that_holds_no_row_s_own_label():
    rng = np.random.default_rng(0)
    codes, y = rng.integers(5000, size=10_000), rng.integers(2, size=10_000)
    step, matrix = encode(codes, y, count=5000)
    assert matrix.shape == (10_000, 1)
    assert roc_auc_score(y, matrix) == pytest.approx(0.5, abs=0.03)
    assert roc_auc_score(y, step.apply(codes[:, None].astype(float))) > 0.8


def test_a_level_s_effect_is_learnt_but_not_from_the_row_s_own_group():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(300), 10)
    y = rng.integers(2, size=300)[codes]
    assert roc_auc_score(y, encode(codes, y, count=300)[1]) > 0.99
    assert roc_auc_score(y, encode(codes, y, count=300, groups=codes)[1]) == 0.5


def test_rows_taken_in_parts_are_the_rows_of_the_whole():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=400), rng.integers(60, size=400)])
    columns = TrainingColumns(X, rng.integers(3, size=400), (0, 60), None, seed=0, ramps=4)
    rows = rng.integers(400, size=50)
    np.testing.assert_array_equal(columns.take(rows), columns.take(slice(None))[rows])


def test_any_code_is_safe_and_a_damaged_step_is_refused():
    step, _ = encode(np.arange(400) % 50, count=50)
    odd = step.apply(np.array([[-1], [50], [1e300], [np.inf], [np.nan]]))
    assert np.isfinite(odd).all()
    assert len(np.unique(odd)) == 1
    for damage in ({"sources": step.sources + 1}, {"offsets": step.offsets + 1}):
        with pytest.raises(BundleError):
            dataclasses.replace(step, **damage).validate(1)
