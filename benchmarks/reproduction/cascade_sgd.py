"""Izonin and others 2025 on BRFSS 2021, and the published cascade's speed against scikit-learn.

python -m benchmarks.reproduction.cascade_sgd
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.decomposition import PCA
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, PolynomialFeatures
from threadpoolctl import threadpool_limits

from benchmarks.data import SETS
from riskline_models.catalog import create_estimator
from riskline_models.methods.cascade_sgd.balancing import balance
from riskline_models.methods.columns import Rows
from riskline_models.numeric import Floats, Integers

ONE_LEVEL = {"levels": 1, "sampling": "all", "variance_share": 1}
ABLATIONS: dict[str, dict[str, Any]] = {
    "Plain SGD": ONE_LEVEL | {"linear_levels": 1},
    "SGD on the polynomial": ONE_LEVEL,
    "5 disjoint parts": {"levels": 5, "sampling": "disjoint", "variance_share": 1},
    "6 disjoint parts, PCA": {"levels": 6, "sampling": "disjoint"},
    "3 levels on 70%": {"levels": 3, "sample_share": 0.7, "variance_share": 1},
    "Published: 4 levels on 40%, PCA": {},
}
TIMED_SEEDS = range(5)


class ChainedCascade:
    """The published cascade, from scikit-learn's parts with their defaults."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.levels: list[Any] = []

    def fit(self, X: Floats, y: Integers) -> "ChainedCascade":
        rng = np.random.default_rng(self.seed)
        for _ in range(4):
            rows = rng.integers(len(y), size=round(0.4 * len(y)))
            level = make_pipeline(
                MaxAbsScaler(),
                PolynomialFeatures(include_bias=False),
                PCA(0.95),
                SGDClassifier("log_loss", alpha=1e-4, random_state=self.seed),
            )
            self.levels.append(level.fit(self._with_outputs(X[rows]), y[rows]))
        return self

    def predict_proba(self, X: Floats) -> Floats:
        risks = self._with_outputs(X)[:, -1]
        return np.column_stack([1 - risks, risks])

    def _with_outputs(self, X: Floats) -> Floats:
        for level in self.levels:
            X = np.column_stack([X, level.predict_proba(X)[:, 1]])
        return X


def published(seed: int, **params: Any) -> Any:
    """The rows are balanced once, outside, for all the models."""
    params["rows_per_class"] = None
    return create_estimator("cascade_sgd", "published", params, random_state=seed)


def load() -> tuple[Floats, Integers]:
    """Drop duplicate rows, and number each text column's levels in alphabetical order."""
    data = SETS["brfss"]
    frame = pl.read_csv(data.path).unique(maintain_order=True)
    X = frame.drop(data.target).with_columns(pl.col(pl.String).rank("dense") - 1)
    y = (frame[data.target] == data.positive).cast(pl.Int64)
    return np.ascontiguousarray(X.to_numpy(), dtype=np.float64), y.to_numpy()


def balanced(X: Floats, y: Integers) -> tuple[Floats, Integers]:
    """Balance as the estimator does, on columns divided by their largest values."""
    largest = X.max(axis=0)
    rows = balance(Rows.of(X / largest, y), 75_000, seed=0)
    return rows.take(np.arange(len(rows.y))) * largest, rows.y


def measure(model: Any, X: Floats, y: Integers) -> list[float]:
    """Return precision, recall, F1, AUC and the mean risk."""
    risks = model.predict_proba(X)[:, 1]
    scores = precision_recall_fscore_support(y, risks >= 0.5, average="binary")[:3]
    return [*scores, roc_auc_score(y, risks), risks.mean()]


def print_row(label: str, figures: list[float]) -> None:
    print(f"| {label} | {' | '.join(f'{figure:.3f}' for figure in figures)} |", flush=True)


def compare_speed(X: Floats, X_test: Floats, y: Integers, y_test: Integers) -> None:
    makers: dict[str, Callable[[int], Any]] = {
        "Riskline": published,
        "scikit-learn": ChainedCascade,
    }
    runs: dict[str, list[list[float]]] = {name: [] for name in makers}
    for seed in TIMED_SEEDS:
        for name, make in makers.items():
            with threadpool_limits(1):
                start = time.process_time()
                model = make(seed).fit(X, y)
                seconds = time.process_time() - start
            runs[name].append([seconds, *measure(model, X_test, y_test)[2:4]])
    medians = {name: np.median(figures, axis=0) for name, figures in runs.items()}
    print(f"\n| Fit on {len(y):,} balanced rows | CPU seconds | F1 | AUC |\n|---|---|---|---|")
    for name, figures in medians.items():
        print_row(name, list(figures))
    print(f"\nRiskline is {medians['scikit-learn'][0] / medians['Riskline'][0]:.1f} times as fast.")


def main() -> None:
    X, y = load()
    split = partial(train_test_split, test_size=0.2, random_state=0)
    leaky = split(*balanced(X, y))
    X_train, X_test, y_train, y_test = split(X, y)
    honest = balanced(X_train, y_train)
    names = ["precision", "recall", "F1", "AUC"]
    print(f"| Model | Balanced, then split: {' | '.join(names)} ", end="")
    print(f"| Split first: {' | '.join(names)} | mean risk |\n{'|---' * 10}|")
    print("| Reported by the paper | 0.884 | 0.750 | 0.801 | | | | | | |")
    for label, params in ABLATIONS.items():
        paper = measure(published(0, **params).fit(leaky[0], leaky[2]), leaky[1], leaky[3])
        print_row(label, paper[:4] + measure(published(0, **params).fit(*honest), X_test, y_test))
    print(f"\nThe true rate among the untouched test rows is {y_test.mean():.3f}.")
    compare_speed(*leaky)


if __name__ == "__main__":
    main()
