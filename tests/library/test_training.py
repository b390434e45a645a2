import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from distributed import Client
from joblib import parallel_config
from pydantic import ValidationError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from riskline_models.bundle import read_bundle, write_bundle
from riskline_models.errors import RecipeError, TrainingError
from riskline_models.numeric import sigmoid
from riskline_models.recipe import BandRules, CutRule, Recipe
from riskline_models.scorers.base import Scorer
from riskline_models.training.calibration import fit_blend, fit_calibrator
from riskline_models.training.folds import plan_folds
from riskline_models.training.pipeline import rival_probabilities, train
from riskline_models.training.refit import calibrate_refit
from riskline_models.training.revise import recalibrate, recut, validate
from tests.library.simulated import score, table


def recipe(**options):
    return Recipe(**{"target": "y", "method": "logistic"} | options)


def figure(report, name):
    return report["metrics"][name]["value"]


@pytest.fixture(scope="module")
def trained():
    return train(table(2_000), recipe())


def test_the_report_measures_the_held_out_probabilities(trained):
    report, y = trained.model.report, trained.cases.y[trained.held_out]
    assert len(y) == 2_000
    assert figure(report, "auc") == pytest.approx(roc_auc_score(y, trained.probabilities))
    assert figure(report, "brier") == pytest.approx(brier_score_loss(y, trained.probabilities))
    assert report["sound"]["value"]
    assert report["training"]["evaluation"] == "5-fold cross-validation"
    assert [baseline["name"] for baseline in report["baselines"]] == ["plain logistic regression"]
    fresh = table(20_000, seed=1)
    truth = figure(validate(trained.model, fresh), "auc")
    assert report["metrics"]["auc"]["low"] < truth < report["metrics"]["auc"]["high"]


def test_reliance_follows_the_true_effects(trained):
    shares = {field.name: field.reliance for field in trained.model.schema.fields}
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["a"] == pytest.approx(2 * shares["b"], rel=0.25)
    assert shares["c"] < 0.04


def test_progress_rises_to_the_end():
    shares = []
    train(table(200), recipe(), progress=lambda share, stage: shares.append(share))
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)
    assert len(shares) > 10


def test_a_person_cannot_be_recognised_across_folds():
    people = table(150, strength=0.0).with_columns(person=pl.int_range(pl.len()))
    visits = pl.concat([people] * 8).with_columns(
        pl.col("a") + np.random.default_rng(0).normal(0, 1e-3, 1_200)
    )
    options = {"method": "ppforest", "params": {"trees": 20, "leaf_size": 3}}
    leaky = train(visits.drop("person"), recipe(**options)).model.report
    honest = train(visits, recipe(group_column="person", **options)).model.report
    assert figure(leaky, "auc") > 0.9
    assert figure(honest, "auc") < 0.62
    assert not honest["sound"]["value"]


def test_evaluation_by_time_sees_that_the_latest_rows_have_changed():
    frame = pl.concat([table(1_600), table(400, seed=1, strength=0.0, offset=1.0)])
    frame = frame.with_columns(month=pl.int_range(pl.len()) // 100).sample(
        2_000, shuffle=True, seed=0
    )
    result = train(frame, recipe(time_column="month"))
    assert result.cases.frame["month"][result.held_out].min() == 16
    assert len(result.held_out) == 400
    assert not result.model.report["sound"]["value"]
    assert figure(result.model.report, "calibration_intercept") > 1


@pytest.mark.parametrize("seed", range(12))
def test_no_fit_sees_the_groups_or_the_time_that_judge_it(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([300, 3_000, 60_000]))
    y = (random.random(rows) < 0.3).astype(np.int64)
    groups = random.integers(rows // random.choice([1, 4, 30]), size=rows)
    times = random.integers(20, size=rows).astype(float) if seed % 2 else None
    folds = plan_folds(y, groups, times, seed)
    for fold in range(folds.runs):
        training, testing = folds.training(fold), folds.testing(fold)
        assert not np.isin(groups[testing], groups[training]).any()
        assert times is None or times[training].max() < times[folds.reported].min()
    judged = np.zeros(rows, np.int64)
    for fitting, own in folds.cross_fits(y, groups, seed):
        assert not np.isin(groups[folds.scored[own]], groups[folds.scored[fitting]]).any()
        judged[folds.scored[own]] += 1
    np.testing.assert_array_equal(judged, np.isin(np.arange(rows), folds.reported))


@pytest.mark.parametrize(
    ("rows", "rate", "runs", "refit"),
    [
        (500, 0.3, 10, True),
        (100_000, 0.3, 1, True),
        (100_000, 0.01, 5, True),
        (10**6, 0.1, 1, False),
    ],
)
def test_a_large_table_needs_fewer_fits_unless_events_are_rare(rows, rate, runs, refit):
    folds = plan_folds((np.arange(rows) < rate * rows).astype(np.int64), None, None, 0)
    assert (folds.runs, folds.refit) == (runs, refit)


def test_a_time_column_that_cannot_order_the_rows_is_refused():
    frame = table(300).with_columns(year=2020, day=pl.int_range(pl.len()))
    with pytest.raises(TrainingError, match="one value only"):
        train(frame, recipe(time_column="year"))
    with pytest.raises(TrainingError, match="latest rows by time_column hold 0 events"):
        train(frame.with_columns(y=pl.col("y") * (pl.col("day") < 200)), recipe(time_column="day"))


def test_probabilities_follow_a_stated_prevalence():
    population = table(40_000, offset=-4.0)
    rate = population["y"].mean()
    oversampled = population.group_by("y", maintain_order=True).head(1_000)
    model = train(oversampled, recipe(prevalence=rate)).model
    assert np.nanmean(score(model, population)) == pytest.approx(rate, abs=0.01)
    assert figure(model.report, "mean_probability") == pytest.approx(rate, abs=0.01)
    assert model.cuts.threshold == pytest.approx(rate, abs=0.001)


def test_a_result_too_good_is_not_sound_and_names_the_column():
    frame = table(1_000)
    lab = 4 * pl.col("y") + np.random.default_rng(1).normal(size=1_000)
    report = train(frame.with_columns(lab=lab), recipe()).model.report
    assert not report["sound"]["value"]
    assert "too good" in report["warnings"][0]
    assert report["dominant"]["field"] == "lab"
    assert "known at the time of prediction" in report["warnings"][1]


@pytest.mark.parametrize("options", [{"anova_pca": True}, {"imputation": "matching"}])
def test_a_step_before_the_method_is_fitted_and_shipped(options):
    model = read_bundle(write_bundle(train(table(300), recipe(**options)).model))
    assert figure(validate(model, table(2_000, seed=1)), "auc") > 0.8
    assert model.provenance["contains_training_rows"] == ("imputation" in options)


def test_a_rival_is_scored_on_the_same_rows_and_folds(trained):
    np.testing.assert_array_equal(rival_probabilities(trained, recipe()), trained.probabilities)
    weaker = recipe(exclude=["a", "gone"], baseline_column="also gone", target="renamed")
    y = trained.cases.y[trained.held_out]
    assert 0.6 < roc_auc_score(y, rival_probabilities(trained, weaker)) < 0.8


def test_a_dask_cluster_trains_the_same_model(trained):
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, **loopback), parallel_config(backend="dask"):
        model = train(table(2_000), recipe()).model
    assert write_bundle(model) == write_bundle(trained.model)


def test_cuts_follow_their_rules_and_move_without_a_refit(trained):
    bands = BandRules(medium=CutRule(cost_ratio=9), high=CutRule(capacity=0.05))
    moved = recut(trained.model, CutRule(sensitivity=0.9), bands)
    y, probabilities = trained.cases.y, trained.probabilities
    found = (probabilities[y == 1] >= moved.cuts.threshold).mean()
    assert 0.9 <= found < 0.91
    assert figure(moved.report, "sensitivity") == pytest.approx(found)
    assert moved.cuts.medium == pytest.approx(0.1)
    assert 0.045 < (probabilities >= moved.cuts.high).mean() <= 0.05
    assert moved.scorer is trained.model.scorer
    assert recut(moved, 0.5).cuts.high == moved.cuts.high
    assert train(table(2_000), Recipe(**moved.recipe)).model.cuts == moved.cuts


def test_bad_cut_rules_are_refused(trained):
    with pytest.raises(ValidationError, match="exactly one"):
        CutRule(sensitivity=0.9, capacity=0.1)
    with pytest.raises(ValidationError, match="medium band"):
        BandRules(medium=0.6, high=0.3)
    with pytest.raises(RecipeError, match="medium band"):
        recut(trained.model, None, BandRules(medium=CutRule(capacity=0.05), high=0.3))


def test_moving_cuts_needs_no_scikit_learn():
    code = "import sys, riskline_models.training.revise; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_validation_finds_a_shift_and_recalibration_removes_it(trained):
    local, later = (table(4_000, seed=seed, offset=-3.0) for seed in (1, 2))
    before = validate(trained.model, later)
    assert figure(before, "calibration_intercept") == pytest.approx(-2, abs=0.3)
    model = read_bundle(write_bundle(recalibrate(trained.model, local)))
    after = validate(model, later)
    assert figure(after, "calibration_intercept") == pytest.approx(0, abs=0.2)
    assert figure(after, "auc") == pytest.approx(figure(before, "auc"))
    assert model.cuts.threshold == pytest.approx(local["y"].mean(), abs=0.002)
    assert model.report["data"]["rows"] > 3_950


def test_validation_takes_the_event_that_the_model_was_trained_on():
    model = train(table(300), recipe(positive=0)).model
    assert figure(validate(model, table(300, seed=1)), "auc") > 0.8


def test_validation_counts_the_rows_that_it_cannot_use(trained):
    position = pl.int_range(pl.len())
    frame = table(300).select(
        *"abc",
        plan=pl.when(position < 7).then(pl.lit("gold")).otherwise("plan"),
        died=pl.when(position < 295).then(pl.col("y").replace_strict({1: "dead", 0: "alive"})),
    )
    report = validate(trained.model, frame, "died", "dead")
    assert report["data"]["rows"] == 288
    assert "without an outcome were left out: 5" in " ".join(report["warnings"])
    assert "7 of 300. In the first, plan must be one of" in " ".join(report["warnings"])
    with pytest.raises(TrainingError, match=r"No row can be used.*a is missing"):
        validate(trained.model, frame.drop("a"), "died", "dead")
    with pytest.raises(TrainingError, match="needs 25 rows"):
        recalibrate(trained.model, table(40))


def test_validation_says_when_several_outcomes_count_as_no_event(trained):
    frame = table(300).with_columns(fate=pl.col("y").replace_strict({1: "dead", 0: "alive"}))
    assert "no event" not in " ".join(validate(trained.model, frame, "fate", "dead")["warnings"])
    frame[0, "fate"] = "moved away"
    warnings = validate(trained.model, frame, "fate", "dead")["warnings"]
    assert any(warning.endswith("all count as no event.") for warning in warnings)


def test_the_calibrator_agrees_with_logistic_regression_on_a_straight_line():
    random = np.random.default_rng(0)
    raw = random.normal(size=20_000)
    y = (random.random(len(raw)) < sigmoid(0.4 * raw - 2)).astype(np.int64)
    reference = LogisticRegression(C=1e9).fit(raw[:, None], y).predict_proba(raw[:, None])[:, 1]
    assert np.abs(fit_calibrator(raw, y).probabilities(raw) - reference).mean() < 0.002


def test_the_calibrator_bends_where_the_rows_do():
    random = np.random.default_rng(0)
    raw = random.normal(size=20_000)
    risk = sigmoid(np.where(raw > 0, 3 * raw, 0.3 * raw) - 2)
    y = (random.random(len(raw)) < risk).astype(np.int64)
    assert np.abs(fit_calibrator(raw, y).probabilities(raw) - risk).mean() < 0.01


@pytest.mark.parametrize("rows", [12, 300, 5_000])
@pytest.mark.parametrize("scale", [0, 1e-9, 1e-3, 1, 1e4])
@pytest.mark.parametrize("kind", ["noise", "reversed", "separated", "two values"])
def test_the_calibrator_rises_strictly_on_any_scores(rows, scale, kind):
    random = np.random.default_rng(rows)
    y, noise = np.arange(rows) % 3 // 2, random.normal(size=rows)
    shapes = {"noise": noise, "reversed": noise - 3 * y, "separated": noise + 99 * y}
    raw = scale * shapes.get(kind, np.sign(noise))
    calibrator = fit_calibrator(raw, y)
    calibrator.validate()
    probabilities = calibrator.probabilities(raw)
    assert probabilities.mean() == pytest.approx(1 / 3, abs=0.05)
    if kind != "separated" and rows > 12:
        assert probabilities.std() < 1.5 / rows**0.5


def test_blend_weights_stay_equal_on_few_rows_and_drop_noise_on_many():
    random = np.random.default_rng(0)
    truth = 1.5 * random.normal(size=20_000)
    y = (random.random(len(truth)) < sigmoid(truth)).astype(np.int64)
    scores = truth[:, None] * [1, 1, 0] + random.normal(size=(len(y), 3)) * [0.5, 0.5, 1]
    np.testing.assert_allclose(fit_blend(scores[:30, :2], y[:30]), 0.5, atol=0.15)
    np.testing.assert_allclose(fit_blend(scores, y), [0.5, 0.5, 0], atol=0.05)
    assert fit_blend(scores, y)[2] == 0


@dataclass(frozen=True)
class Weighted(Scorer):
    weights: tuple
    offset: float = 0.0

    def log_odds(self, X):
        return X @ self.weights + self.offset

    def validate(self, width):
        pass


def test_a_refit_at_another_level_is_moved_back_and_a_failed_one_is_doubted():
    random = np.random.default_rng(0)
    X = random.normal(size=(2_000, 2))
    y = (random.random(len(X)) < sigmoid(2 * X[:, 0] - 1)).astype(np.int64)
    raised = Weighted((2.0, 0.0), offset=3.0)
    calibrator, doubt = calibrate_refit(raised, 2 * X[:, 0], X, y, 0.0)
    assert calibrator.probabilities(raised.log_odds(X)).mean() == pytest.approx(y.mean(), abs=0.002)
    assert doubt is None
    assert "worse than the fits" in calibrate_refit(Weighted((1.0, 1.0)), 2 * X[:, 0], X, y, 0.0)[1]
