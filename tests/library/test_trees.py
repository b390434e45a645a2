import dataclasses

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from riskline_models.catalog import create_estimator
from riskline_models.errors import BundleError, TrainingError
from riskline_models.methods.boosting import as_fitted, export_booster
from riskline_models.methods.ppforest import ChiSquareSelector
from riskline_models.methods.ppforest.cuts import cut_between
from riskline_models.methods.ppforest.growth import Rules, grow_tree
from tests.shared import data_file

MODELS = [("ppforest", "default"), ("ppforest", "published"), ("boosting", "default")]


def table(rows=600, seed=0, **options):
    return make_classification(rows, 12, n_informative=5, random_state=seed, **options)


def forest(variant="default", **params):
    return create_estimator("ppforest", variant, params)


def walk_by_hand(trees, row):
    total = 0.0
    for node in trees.roots:
        while trees.children[node]:
            above = trees.weights[node] @ row[trees.columns[node]] > trees.cuts[node]
            node = trees.children[node] + above
        total += float(trees.values[node, 0])
    return total


@pytest.mark.parametrize(("method", "variant"), MODELS)
def test_a_row_scores_the_same_alone_in_any_batch_and_by_hand(method, variant):
    X, y = table()
    chain = create_estimator(method, variant).fit(X, y).scorer_
    chain.validate(12)
    X = table(seed=1)[0]
    X[-3:] = [[np.nan], [np.inf], [-1e308]]
    together = chain.log_odds(X)
    assert np.isfinite(together).all()
    for size in (1, 7, 13, 33, 270):
        parts = [chain.log_odds(X[start : start + size]) for start in range(0, len(X), size)]
        assert np.array_equal(np.concatenate(parts), together)
    rows = chain.prepare(X[:10])
    expected = [walk_by_hand(chain.scorer, row) for row in rows]
    assert chain.scorer.totals(rows)[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [("children", 1), ("children", 10**6), ("columns", 12), ("roots", 10**6), ("cuts", np.nan)],
)
def test_a_forest_that_could_loop_or_stray_is_refused(name, value):
    trees = forest(trees=2, leaf_size=20).fit(*table()).scorer_.scorer
    damaged = getattr(trees, name).copy()
    damaged[1] = value
    with pytest.raises(BundleError, match=name):
        dataclasses.replace(trees, **{name: damaged}).validate(12)


def test_the_export_equals_the_booster_even_on_its_cuts():
    X, y = table(3000)
    X = as_fitted(X.round(2)).astype(float)
    booster = HistGradientBoostingClassifier(max_iter=25, max_bins=40).fit(X, y)
    trees = export_booster(booster, 25)
    probes = [X]
    for direction in (-np.inf, np.inf):
        for cuts in (trees.cuts, np.nextafter(trees.cuts, np.float32(direction))):
            probes.append(X[: len(cuts)].copy())
            probes[-1][np.arange(len(cuts)), trees.columns[:, 0]] = cuts
    rows = np.vstack(probes)
    assert trees.log_odds(rows) == pytest.approx(booster.decision_function(rows), abs=1e-6)


def test_boosting_finds_a_ratio():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(3000, 5))
    y = X[:, 0] / X[:, 1] > 1
    scores = [
        create_estimator("boosting", params={"ratios": ratios, "bags": 1})
        .fit(X[:500], y[:500])
        .score(X[500:], y[500:])
        for ratios in (0, 3)
    ]
    assert scores[1] > max(scores[0], 0.975)


@pytest.mark.parametrize("method", ["ppforest", "boosting"])
def test_large_offsets_and_tiny_scales_lose_nothing(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 2))
    y = X.sum(axis=1) > 0
    X = X * [1, 1e-50] + [1e12, 0]
    assert create_estimator(method).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.9


@pytest.mark.parametrize("index", ["lda", "pda", "svm"])
def test_directions_match_references(index):
    X, y = table(flip_y=0.1, n_redundant=0)
    X = X.astype(np.float32).astype(float)
    draws = np.random.default_rng(0).integers(1, 4, len(y))
    rules = Rules(1.0, 1, 0.4 * (index == "pda"), index == "svm", False, True, 1, 1, 0.0)
    columns = np.ascontiguousarray(X.T, dtype=np.float32)
    tree = grow_tree(columns, y, draws.astype(float), 2, rules, 0).forest
    X, y = X.repeat(draws, axis=0), y.repeat(draws)
    lda = LinearDiscriminantAnalysis(store_covariance=True).fit(X, y)
    shrunk = 0.6 * lda.covariance_ + 0.4 * np.diag(np.diag(lda.covariance_))
    expected = {
        "lda": lda.coef_[0],
        "pda": np.linalg.solve(shrunk, lda.means_[1] - lda.means_[0]),
        "svm": LinearSVC(dual=False, tol=1e-10, intercept_scaling=100).fit(X, y).coef_[0],
    }[index]
    found = np.bincount(tree.columns[0], tree.weights[0])
    assert found == pytest.approx(expected / np.linalg.norm(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("rule", "low_weight", "high_weight"),
    [
        ("mean", 1, 1),
        ("mean_size", 5, 3),
        ("mean_sd", 18**0.5, 7**0.5),
        ("mean_se", (18 / 5) ** 0.5, (7 / 3) ** 0.5),
        ("median", 1, 1),
        ("median_size", 5, 3),
        ("median_iqr", 6, 2.5),
        ("median_iqr_size", 6 / 5**0.5, 2.5 / 3**0.5),
    ],
)
def test_cut_rules(rule, low_weight, high_weight):
    low, high = np.array([0.0, 1, 5]), np.array([10.0, 10, 14, 16, 20])
    centres = (2, 14) if rule.startswith("mean") else (1, 14)
    expected = np.average(centres, weights=[low_weight, high_weight])
    assert cut_between(low, high, rule) == pytest.approx(expected)
    X, y = table(class_sep=2, n_clusters_per_class=1)
    assert forest("published", cut=rule, trees=15).fit(X, y).score(X, y) > 0.9


def test_chi_square_matches_scipy():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1000)
    levels, number = (y + rng.integers(4, size=1000)) % 5, rng.normal(size=1000)
    X = np.column_stack([levels, number, np.ones(1000)])
    selector = ChiSquareSelector(code_counts=(7, 0, 0)).fit(X, y)
    for column, codes in enumerate([levels, number.argsort().argsort() // 100]):
        counts = np.histogram2d(codes, y, [codes.max() + 1, 3])[0]
        expected = chi2_contingency(counts, correction=False)
        found = [part[column] for part in selector.test_]
        assert found == pytest.approx([expected.statistic, expected.dof, expected.pvalue])
    assert selector.get_support().tolist() == [True, False, False]


def test_the_selector_is_a_scikit_learn_transformer():
    check_estimator(ChiSquareSelector(), on_skip=None)


@pytest.mark.parametrize(
    ("name", "in_r"), [("crab", 0.06), ("fishcatch", 0.019), ("olive", 0.048), ("wine", 0.022)]
)
def test_out_of_bag_error_matches_r(name, in_r):
    frame = pl.read_csv(data_file(f"ppforest_{name}"), infer_schema_length=None)
    X, y = frame.select(pl.selectors.numeric().exclude("Type")).to_numpy(), frame["Type"].to_numpy()
    model = forest("published", trees=200, selection="none", weak_share=0).fit(X, y)
    assert model.oob_error_ == pytest.approx(in_r, abs=0.03)
    assert (model.scorer_.scorer.children == 0).sum() == 200 * len(model.classes_)


def test_the_default_keeps_columns_that_matter_only_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = (X[:, 0] * X[:, 1] + 0.3 * X[:, 2]) > 0
    model = forest().fit(X[:2000], y[:2000])
    assert not model.chi_square_.kept(0.05)[:2].all()
    assert roc_auc_score(y[2000:], model.predict_proba(X[2000:])[:, 1]) > 0.95
    assert set(np.argsort(model.feature_importances_)[-3:]) == {0, 1, 2}
    assert model.oob_error_ == pytest.approx(1 - model.score(X[2000:], y[2000:]), abs=0.03)


def test_the_default_filters_where_that_helps():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 150))
    assert forest().fit(X, X[:, 0] > 0).selected_.sum() < 20


def test_out_of_bag_error_leaves_out_whole_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(8)
    X, y = rng.normal(size=(200, 6))[groups], rng.integers(2, size=200)[groups]
    assert forest(leaf_size=4, trees=40).fit(X, y).oob_error_ < 0.1
    assert forest(leaf_size=4, trees=40).fit(X, y, groups=groups).oob_error_ > 0.38


@pytest.mark.parametrize("entropy", [False, True])
def test_no_leaf_holds_fewer_rows_than_the_leaf_size(entropy):
    X, y = table(4000, flip_y=0.3)
    rules = Rules(0.0, 6, 0.1, False, entropy, False, 4, 30, 1.0)
    tree = grow_tree(np.ascontiguousarray(X.T, dtype=np.float32), y, np.ones(4000), 2, rules, 0)
    numbers = np.arange(len(tree.forest.cuts), dtype=np.float32)[:, None]
    reached = dataclasses.replace(tree.forest, values=numbers).totals(X)
    sizes = np.unique(reached, return_counts=True)[1]
    assert len(sizes) == (tree.forest.children == 0).sum() > 200
    assert sizes.min() >= 4


def test_weak_tree_removal_keeps_the_better_trees():
    X, y = table(1000, n_clusters_per_class=1)
    options = {"column_share": 0.1, "selection": "none"}
    whole, pruned = (forest("published", weak_share=s, **options).fit(X, y) for s in (0, 0.7))
    assert len(pruned.scorer_.scorer.roots) == 30
    true_votes = [model.predict_proba(X)[np.arange(1000), y].mean() for model in (whole, pruned)]
    assert true_votes[1] > true_votes[0] + 0.05


def test_an_oversized_forest_is_refused():
    X, y = np.random.default_rng(0).normal(size=(3000, 60)), np.arange(3000) % 2
    with pytest.raises(TrainingError, match="raise leaf_size"):
        forest(trees=1000, leaf_size=3, column_share=1, selection="none").fit(X, y)


def test_plots():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3
    X = rng.normal(size=(3000, 2)) + y[:, None] * [2, -2]
    model = forest("published", column_share=1).fit(X, y)
    (curve,) = model.huber_plot(X, y, (0, 1))["charts"][0]["series"]
    assert curve["x"][np.argmax(curve["y"])] == pytest.approx(135, abs=4)
    assert curve["y"][0] == pytest.approx(np.corrcoef(X[:, 0], y)[0, 1] ** 2, abs=0.002)
    plot = model.tree_plot(X, y, tree=3)
    leaves = [row for row in plot["tables"][0]["rows"] if row[2].startswith("Class")]
    assert len(leaves) == 3
    assert sum(row[1] for row in leaves) == 3000
    for density in plot["charts"][0]["series"][:3]:
        assert np.trapezoid(density["y"], density["x"]) == pytest.approx(1, abs=0.01)
    assert model.diagnostics()["charts"][-1]["title"] == "Huber plot"
