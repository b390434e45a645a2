"""What every method promises, in every variant."""

import re
from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.utils.estimator_checks import check_estimator

from riskline_models.bundle import read_bundle, write_bundle
from riskline_models.catalog import create_estimator, entries
from riskline_models.encoding import Encoder
from riskline_models.errors import TrainingError
from riskline_models.evaluation.metrics import auc
from riskline_models.evaluation.sample import Sample
from riskline_models.numeric import sigmoid
from riskline_models.preparation.cases import prepare
from riskline_models.preparation.gaps import fit_gaps
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train
from tests.library.simulated import score, table

SMALL = {
    "anova_pca": {"bootstraps": 1, "search_rows": 100},
    "auto": {"time_budget": 1},
    "boosting": {"rounds": 8, "bags": 1},
    "cascade_sgd": {"levels": 2, "max_paired": 5, "epochs": 10},
    "logistic": {},
    "lvq": {"sizes": (2, 6), "steps": 100},
    "mpmu_ann": {"networks": 1, "epochs": 20, "learning_rate": 0.01},
    "ppforest": {"trees": 10},
}
VARIANTS = [
    (method, variant)
    for method, entry in entries().items()
    for variant in ("default", "published")[: 1 + bool(entry.published)]
]

every_variant = pytest.mark.parametrize(("method", "variant"), VARIANTS)


def fit(frame, method, variant, n_jobs=1, **options):
    recipe = Recipe(target="y", method=method, variant=variant, params=SMALL[method], **options)
    return train(frame, recipe, n_jobs=n_jobs).model


def fresh_sample(model, frame):
    probabilities = score(model, frame)
    accepted = ~np.isnan(probabilities)
    assert accepted.mean() > 0.97
    assert ((probabilities[accepted] > 0) & (probabilities[accepted] < 1)).all()
    return Sample(frame["y"].to_numpy()[accepted], probabilities[accepted])


@every_variant
def test_passes_scikit_learns_checks(method, variant):
    estimator = create_estimator(method, variant, SMALL[method])
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert not failed


@every_variant
def test_a_seed_gives_one_model_whatever_the_workers(method, variant):
    frame = table(300)
    first = write_bundle(fit(frame, method, variant))
    assert write_bundle(fit(frame, method, variant, n_jobs=3)) == first

    X, y = frame.select("a", "b").to_numpy(), frame["y"].to_numpy()
    alone, together = (
        create_estimator(method, variant, SMALL[method], n_jobs=n_jobs).fit(X, y).predict_proba(X)
        for n_jobs in (1, 3)
    )
    np.testing.assert_array_equal(alone, together)


@every_variant
def test_a_bundle_scores_the_same_and_so_does_a_row_alone(method, variant):
    model, fresh = fit(table(400), method, variant), table(3_000, seed=1)
    sample = fresh_sample(model, fresh)
    assert auc(sample)["value"] > 0.7
    assert sample.scores.mean() == pytest.approx(sample.prevalence, abs=0.07)
    assert model.report["sound"]["value"]
    assert variant == "published" or not model.provenance["contains_training_rows"]

    values = model.encoder.encode_frame(fresh[:200]).values
    loaded = read_bundle(write_bundle(model))
    np.testing.assert_array_equal(loaded.probabilities(values), model.probabilities(values))
    alone = [loaded.probabilities(row[None].copy())[0] for row in values]
    np.testing.assert_array_equal(alone, model.probabilities(values))


@every_variant
def test_pure_noise_reports_chance_and_predicts_the_base_rate(method, variant):
    model = fit(table(2_000, strength=0.0), method, variant)
    assert model.report["metrics"]["auc"]["value"] == pytest.approx(0.5, abs=0.05)
    assert not model.report["sound"]["value"]
    assert "no better than chance" in model.report["warnings"][0]
    scores = fresh_sample(model, table(500, seed=1)).scores
    assert np.abs(scores - sigmoid(np.array(-1.0))).mean() < 0.05


def assert_says_what_to_change(variant, error):
    """Only a paper's recipe may be unable to fit a table."""
    assert variant == "published"
    assert re.search(r"default|[Ss]et ", str(error))


def forty_rows():
    return table(1_040, offset=0.0), 40


def one_percent_positives():
    return table(5_000, strength=1.0, offset=-5.3), 2_000


def constant_and_duplicate_columns():
    extra = {"one": 1, "word": pl.lit("same"), "again": "a", "twice": 2 * pl.col("a")}
    return table(1_300).with_columns(**extra), 300


def no_numbers():
    signs = [pl.when(pl.col(n) > 0).then(pl.lit("up")).otherwise(pl.lit("down")) for n in "ab"]
    return table(1_300).select("plan", "y", a=signs[0], b=signs[1]), 300


@pytest.mark.parametrize(
    "awkward",
    [forty_rows, one_percent_positives, constant_and_duplicate_columns, no_numbers],
)
@every_variant
def test_an_awkward_table_gives_an_honest_model(method, variant, awkward):
    frame, rows = awkward()
    try:
        model = read_bundle(write_bundle(fit(frame[:rows], method, variant)))
    except TrainingError as error:
        assert_says_what_to_change(variant, error)
        return
    sample = fresh_sample(model, frame[rows:])
    reported, true = model.report["metrics"]["auc"], auc(sample)
    # A paper's recipe can choose another classifier in each fit, which no fold foresees.
    margin = 0.05 if variant == "published" else 0.0
    assert reported["low"] <= true["high"] + margin or not model.report["sound"]["value"]
    assert sample.scores.mean() == pytest.approx(sample.prevalence, abs=2 / rows**0.5 + 0.02)
    if rows >= 300:
        assert true["value"] > 0.6 or not model.report["sound"]["value"]


@every_variant
def test_a_table_of_free_text_is_refused_with_the_reason(method, variant):
    notes = [
        f"Called on day {row} about invoice {7 * row} and will ring again" for row in range(200)
    ]
    frame = table(200).select("y", notes=pl.Series(notes))
    with pytest.raises(TrainingError, match=r"No column is left.*notes"):
        fit(frame, method, variant)


def five_hundred_columns():
    noise = np.random.default_rng(1).normal(size=(900, 496))
    return table(900, offset=0.0).hstack(pl.DataFrame(noise)), 400


def five_thousand_levels():
    frame = table(27_000, offset=0.0)
    return frame.with_columns(town=pl.format("town {}", pl.int_range(pl.len()) % 5_000)), 25_000


@cache
def prepared(large):
    frame, rows = large()
    cases = prepare(frame[:rows], Recipe(target="y"))
    assert len(cases.schema.fields) == 500 or max(cases.schema.code_counts) >= 5_000
    plan = fit_gaps(cases.values, cases.y, cases.schema, as_evidence=True, seed=0)
    fresh = Encoder(cases.schema).encode_frame(frame[rows:]).values
    return cases, plan, fresh, frame["y"][rows:].to_numpy()


@pytest.mark.parametrize("large", [five_hundred_columns, five_thousand_levels])
@every_variant
def test_a_wide_table_is_fitted_without_being_memorised(method, variant, large):
    """One fit, where the other tables get every fold: these are costly."""
    cases, plan, fresh, y = prepared(large)
    estimator = create_estimator(method, variant, SMALL[method], **plan.shared)
    try:
        scorer = plan.wrap(estimator.fit(plan.fill(cases.values), cases.y).scorer_)
    except TrainingError as error:
        assert_says_what_to_change(variant, error)
        return
    scorer.validate(fresh.shape[1])
    found = auc(Sample(y, scorer.log_odds(fresh)))
    assert found["high"] > 0.5 if variant == "published" else found["value"] > 0.6
