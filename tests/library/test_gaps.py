"""Filling gaps, and the synthetic background."""

import dataclasses

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import check_estimator

from riskline_models.bundle import read_bundle, write_bundle
from riskline_models.errors import BundleError
from riskline_models.preparation.background import synthesise
from riskline_models.preparation.cases import prepare
from riskline_models.preparation.gaps import fit_gaps
from riskline_models.preparation.matching import PredictiveMeanMatching
from riskline_models.recipe import Recipe
from riskline_models.scorers.base import Scorer
from riskline_models.tables.reading import read_table
from riskline_models.training.pipeline import train
from tests.shared import TELCO, data_file

ROWS = 6_000


@dataclasses.dataclass(frozen=True)
class Truth(Scorer):
    def log_odds(self, X):
        return X[:, 0] + X[:, 1] / 2 + 1.5 * (X[:, 3] == 1) + 2 * X[:, 4] - 2

    def validate(self, width):
        assert width >= 5


@pytest.fixture(scope="module")
def cases():
    random = np.random.default_rng(0)
    a = random.normal(size=ROWS)
    columns = {
        "a": a,
        "b": 0.8 * a + 0.6 * random.normal(size=ROWS),
        "skewed": np.exp(a / 2 + random.normal(size=ROWS) / 2),
        "plan": np.digitize(a + random.normal(size=ROWS), [-1, 1]),
        "twins": (random.random(ROWS) < 0.04).astype(int),
        "area": random.integers(40, size=ROWS),
    }
    y = random.random(ROWS) < expit(Truth().log_odds(np.column_stack(list(columns.values()))))
    fields = {"plan": {"type": "level"}, "area": {"type": "level"}}
    return prepare(pl.DataFrame(columns | {"y": y}), Recipe(target="y", fields=fields))


@pytest.fixture(scope="module")
def telco():
    return read_table(data_file(TELCO)).frame


def plan_for(cases, values=None, schema=None, **options):
    values = cases.values if values is None else values
    options = {"as_evidence": True, "seed": 0} | options
    return fit_gaps(values, cases.y, schema or cases.schema, **options)


def blank(values, columns, rows=slice(None)):
    values = values.copy()
    values[rows, columns] = np.nan
    return values


def scattered(values, share=0.3):
    return np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)


def test_a_gaussian_gap_is_filled_with_its_conditional_mean(cases):
    filled = plan_for(cases).fill(blank(cases.values, 1))
    assert np.abs(filled[:, 1] - 0.8 * cases.values[:, 0]).mean() < 0.06


def test_a_lone_gap_is_averaged_over_its_levels_however_rare(cases):
    rows = cases.values[:500]
    single, twin = rows.copy(), rows.copy()
    single[:, 4], twin[:, 4] = 0, 1
    exact = 0.96 * expit(Truth().log_odds(single)) + 0.04 * expit(Truth().log_odds(twin))
    risks = expit(plan_for(cases).wrap(Truth()).log_odds(blank(rows, 4)))
    assert np.abs(risks - exact).mean() < 0.003 < (exact - expit(Truth().log_odds(single))).mean()


@pytest.mark.parametrize("columns", [[0], [3], [0, 1], [0, 3, 4], [0, 1, 3, 4, 5]])
def test_blanked_rows_stay_calibrated(cases, columns):
    truth = expit(Truth().log_odds(cases.values))
    risks = expit(plan_for(cases).wrap(Truth()).log_odds(blank(cases.values, columns)))
    for fifth in np.array_split(np.argsort(risks), 5):
        assert risks[fifth].mean() == pytest.approx(truth[fifth].mean(), abs=0.025)


@pytest.mark.parametrize("imputation", ["conditional", "matching"])
def test_a_record_scores_the_same_alone_and_in_any_batch(cases, imputation):
    plan = plan_for(cases, blank(cases.values, 2, slice(100)), imputation=imputation)
    scorer, rows = plan.wrap(Truth()), scattered(cases.values[:200])
    scorer.validate(rows.shape[1])
    alone = [scorer.log_odds(row[None])[0] for row in rows]
    assert scorer.log_odds(rows).tolist() == alone
    assert np.isfinite(alone).all()
    assert scorer.log_odds(cases.values).tolist() == Truth().log_odds(cases.values).tolist()
    assert plan.contains_training_rows == (imputation == "matching")


@pytest.mark.parametrize("imputation", ["conditional", "matching"])
def test_filling_keeps_known_cells_and_gives_valid_levels(cases, imputation):
    values = blank(scattered(cases.values), 2)
    plan = plan_for(cases, values, imputation=imputation)
    filled, is_known = plan.fill(values), ~np.isnan(values)
    assert np.isfinite(filled).all() and np.array_equal(filled[:, :6][is_known], values[is_known])
    assert {len(described) for described in plan.shared.values()} == {filled.shape[1]} == {11}
    assert set(filled[:, 3]) == {0, 1, 2} and set(filled[:, 5]) <= set(range(40))
    assert np.array_equal(filled[:, 6], np.isnan(values[:, 0]))


def test_when_a_gap_is_evidence(cases):
    def is_evidence(rows, **options):
        plan = plan_for(cases, blank(cases.values, 0, rows), **options)
        return plan.schema.fields[0].gap_is_evidence

    optional = [field.model_copy(update={"optional": True}) for field in cases.schema.fields]
    assert is_evidence(slice(50))
    assert not is_evidence(slice(49))
    assert not is_evidence(np.flatnonzero(cases.y == 0)[:500])
    assert not is_evidence(slice(50), as_evidence=False)
    assert not is_evidence(slice(50), groups=np.arange(ROWS) // 50)
    assert not is_evidence(slice(50), schema=cases.schema.model_copy(update={"fields": optional}))


def test_the_imputer_and_background_hold_no_real_value(cases):
    real = cases.values[:, :3]
    assert not np.isin(plan_for(cases).imputer.points[:, 0], real).any()
    assert not np.isin(synthesise(cases.values, cases.schema, 0), real).any()


@pytest.mark.parametrize("name", ["starts", "points", "precision", "quantiles"])
def test_a_damaged_imputer_is_refused(cases, name):
    joint = plan_for(cases).imputer
    for damaged in (getattr(joint, name)[:-1], getattr(joint, name)[:, :-1]):
        with pytest.raises(BundleError):
            dataclasses.replace(joint, **{name: damaged}).validate(6)


def test_telco_keeps_its_mean_risk_with_any_field_blanked(telco):
    trained = train(telco, Recipe(target="Churn", method="logistic"), n_jobs=1)
    values = trained.cases.values
    for column in range(values.shape[1]):
        risk = trained.model.probabilities(blank(values, column)).mean()
        assert risk == pytest.approx(trained.cases.y.mean(), abs=0.03)


@pytest.mark.parametrize("imputation", ["conditional", "matching"])
def test_a_bundle_fills_gaps_as_the_model_did(telco, imputation):
    frame = telco.head(600).with_columns(pl.when(pl.int_range(600) > 80).then("Contract"))
    recipe = Recipe(target="Churn", method="logistic", imputation=imputation)
    trained = train(frame, recipe, n_jobs=1)
    rows, loaded = scattered(trained.cases.values), read_bundle(write_bundle(trained.model))
    assert loaded.probabilities(rows).tolist() == trained.model.probabilities(rows).tolist()
    assert [field.name for field in loaded.schema.fields if field.gap_is_evidence] == ["Contract"]


def test_matching_takes_the_donor_that_least_squares_predicts_nearest(cases):
    X = blank(cases.values[:500, :3], 0, slice(100))
    predicted = LinearRegression().fit(X[100:, 1:], X[100:, 0]).predict(X[:, 1:])
    nearest = np.abs(predicted[:100, None] - predicted[100:]).argmin(axis=1)
    assert (
        PredictiveMeanMatching().fit_transform(X)[:100, 0].tolist() == X[100:, 0][nearest].tolist()
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_matching_is_a_scikit_learn_transformer():
    check_estimator(PredictiveMeanMatching())


def test_the_background_keeps_the_shape_of_the_data(telco):
    cases = prepare(telco, Recipe(target="Churn"))
    real = cases.values[~np.isnan(cases.values).any(axis=1)]
    background = synthesise(cases.values, cases.schema, 0)
    assert np.array_equal(background, synthesise(cases.values, cases.schema, 0))
    assert not set(map(tuple, background)) & set(map(tuple, real))
    assert np.abs(np.corrcoef(background.T) - np.corrcoef(real.T)).mean() < 0.08
    for size in (8, 32, len(background)):
        error = (background[:size].mean(axis=0) - real.mean(axis=0)) / real.std(axis=0)
        assert np.sqrt((error**2).mean()) < 0.5 / np.sqrt(size)  # Half that of real rows.


def test_a_table_of_a_few_levels_has_a_background_too(cases):
    schema = cases.schema.model_copy(update={"fields": cases.schema.fields[3:5]})
    values = cases.values[:, 3:5]
    background = synthesise(values, schema, 0)
    np.testing.assert_allclose(background.mean(axis=0), values.mean(axis=0), atol=0.03)
