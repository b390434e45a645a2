"""Toleva 2025, on Ecdat_BudgetFood with `sex` as the target."""

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.data import data_path, split
from riskline_models.catalog import create_estimator, resolve_params
from riskline_models.methods.anova_pca import AnovaPCASelector

COLUMNS = ["wfood", "totexp", "age", "size", "town"]
# The exact SVM is too slow for 50 fits on every row, so its search keeps the usual sample.
RUNS = [
    ("Tree", "83.9% (4)", "published", {"classifier": "tree", "search_rows": 25_000}),
    ("SVM", "86.2% (1)", "published", {"classifier": "svm"}),
    ("Tree, cut by variance", "", "published", {"classifier": "tree", "ranking": "variance"}),
    ("Default", "", "default", {}),
]


def arrays(frame: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return frame.select(COLUMNS).to_numpy(), (frame["sex"] == "woman").to_numpy()


def main() -> None:
    frame = pl.read_csv(data_path("Ecdat_BudgetFood"), null_values="NA").drop_nulls("sex")
    train, (X, y) = arrays(split(frame)[0]), arrays(split(frame)[1])
    print("| Model | Reported (components) | Its protocol | Untouched | Recall | AUC |")
    print("|---|---|---|---|---|---|")
    for label, reported, variant, params in RUNS:
        protocol = ""
        if reported:
            selector = AnovaPCASelector(**resolve_params("anova_pca", variant, params))
            chosen = selector.fit(*arrays(frame)).selection_
            count = len(chosen.step.axes)
            protocol = f"{chosen.scores[chosen.classifier][count]:.1%} ({count})"
        risk = create_estimator("anova_pca", variant, params).fit(*train).predict_proba(X)[:, 1]
        print(
            f"| {label} | {reported} | {protocol} | {np.mean((risk > 0.5) == y):.1%} "
            f"| {np.mean(risk[y] > 0.5):.1%} | {roc_auc_score(y, risk):.3f} |"
        )
    print(f"| Always the larger class | | | {1 - y.mean():.1%} | 0.0% | 0.500 |")
