"""`auto` as an estimator: the contest that training runs, on a matrix without gaps."""

from typing import Any

from riskline_models.catalog.auto import AutoParameters
from riskline_models.methods.base import Method
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.base import Scorer
from riskline_models.training.candidates import choose_lineup
from riskline_models.training.contest import AsGiven, Contest, Rows
from riskline_models.training.folds import plan_folds


class AutoClassifier(AutoParameters, Method):
    """Blends several methods by their out-of-fold scores; `leaderboard_` says how each did."""

    def _fit(self, X: Floats, y: Integers, groups: Integers | None) -> Scorer:
        folds = plan_folds(y, groups, None, self.random_state)
        params = {"time_budget": self.time_budget}
        lineup = choose_lineup("auto", "default", params, folds, X.size)
        names = ("code_counts", "scales", "column_names", "level_names")
        as_given = AsGiven({name: getattr(self, name) for name in names})
        rows = Rows(X, y, groups)
        contest = Contest(rows, folds, lineup, as_given, self.random_state, self.n_jobs)
        contest.evaluate()
        winner = contest.finish()
        self.leaderboard_ = contest.leaderboard(winner)
        return winner.scorer

    def diagnostics(self) -> dict[str, Any]:
        return describe_leaderboard(self.leaderboard_)


def describe_leaderboard(leaderboard: list[dict[str, Any]]) -> dict[str, Any]:
    columns = {"method": "Method", "auc": "AUC", "brier": "Brier score", "log_loss": "Log loss"}
    columns |= {"weight": "Weight", "note": "Note"}
    table = {
        "title": "Leaderboard",
        "columns": list(columns.values()),
        "rows": [[entry[key] for key in columns] for entry in leaderboard],
        "note": "Every method is scored on the same held-out rows. The model is the weighted "
        "mean of their log-odds.",
    }
    return {"tables": [table]}
