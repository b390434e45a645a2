import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from riskline_models.bundle import read_bundle, write_bundle
from riskline_models.methods.auto import AutoClassifier
from riskline_models.numeric import sigmoid
from riskline_models.recipe import Recipe
from riskline_models.training.candidates import Candidate, Lineup, choose_lineup
from riskline_models.training.contest import STOPPED, AsGiven, Contest, Rows
from riskline_models.training.folds import plan_folds
from riskline_models.training.pipeline import train
from tests.library.simulated import score, table


def crossed(rows, seed):
    """Risk depends on a product, which no additive model can see."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    return X, (random.random(rows) < sigmoid(3 * X[:, 0] * X[:, 1])).astype(np.int64)


def contest(*candidates, emergency_stop=np.inf):
    X, y = crossed(200, 0)
    lineup = Lineup(list(candidates), {}, emergency_stop)
    entered = Contest(Rows(X, y, None), plan_folds(y, None, None, 0), lineup, AsGiven({}), 0, 1)
    entered.evaluate()
    return entered


def test_the_estimator_drops_a_method_that_adds_nothing():
    auto = AutoClassifier().fit(*crossed(2_000, 0))
    X, y = crossed(2_000, 1)
    assert roc_auc_score(y, auto.predict_proba(X)[:, 1]) > 0.83
    board = {entry["method"]: entry for entry in auto.leaderboard_}
    assert board["logistic"]["auc"] < 0.6
    assert sum(entry["weight"] for entry in board.values()) == pytest.approx(1)
    assert auto.leaderboard_[-1]["method"] == "logistic"


def test_a_blend_is_reported_and_survives_a_bundle():
    model = train(table(2_000), Recipe(target="y")).model
    board = model.report["leaderboard"]
    assert sum(entry["weight"] > 0 for entry in board) > 1
    assert model.report["metrics"]["auc"]["value"] > board[0]["auc"] - 0.003
    assert len(model.report["diagnostics"]["tables"][0]["rows"]) == len(board)
    fresh = table(100, seed=1)
    together = score(model, fresh)
    loaded = read_bundle(write_bundle(model))
    np.testing.assert_array_equal([score(loaded, fresh[row])[0] for row in range(100)], together)


def test_a_larger_budget_buys_more_methods():
    folds = plan_folds(np.arange(50_000) % 2, None, None, 0)
    lineups = [
        choose_lineup("auto", "default", {"time_budget": seconds}, folds, 1_000_000)
        for seconds in (1, 10, 1_000)
    ]
    sizes = [len(lineup.candidates) for lineup in lineups]
    assert 1 == sizes[0] < sizes[1] < sizes[2]
    assert [len(lineup.not_run) for lineup in lineups] == [sizes[2] - size for size in sizes]


def test_the_emergency_stop_keeps_the_first_method_and_says_so():
    stopped = contest(Candidate("logistic"), Candidate("boosting"), emergency_stop=-1)
    first, second = stopped.leaderboard(stopped.finish())
    assert (first["method"], first["weight"]) == ("logistic", 1)
    assert (second["method"], second["auc"], second["note"]) == ("boosting", None, STOPPED)
