"""Nugroho, Handoyo and Akri 2018. Their data are private, so MASS_birthwt stands in."""

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks.data import data_path
from riskline_models.catalog import create_estimator

COLUMNS = {"age": 0, "lwt": 0, "race": 3, "smoke": 2, "ptl": 0, "ht": 2, "ui": 2, "ftv": 0}
REPORTED = {"logistic": "84% / 55% / fails its fit test", "lvq": "84% / 55% / 76%"}
SIZES = (2, 10, 30, 50)


def main() -> None:
    frame = pl.read_csv(data_path("MASS_birthwt")).with_columns(pl.col("race") - 1)
    X, y = frame.select(*COLUMNS).to_numpy(), frame["low"].to_numpy()
    splits = list(StratifiedShuffleSplit(30, test_size=0.3, random_state=0).split(X, y))

    def measure(method: str, variant: str, **params: object) -> np.ndarray:
        """The hit ratio and AUC on each split."""
        results = []
        for train, test in splits:
            model = create_estimator(method, variant, params, code_counts=(*COLUMNS.values(),))
            risk = model.fit(X[train], y[train]).predict_proba(X[test])[:, 1]
            results.append([np.mean((risk > 0.5) == y[test]), roc_auc_score(y[test], risk)])
        return np.array(results)

    print(
        "| Method | Reported (interval / nominal / ratio data) | Its protocol | Untouched | AUC |"
    )
    print("|---|---|---|---|---|")
    for method, reported in REPORTED.items():
        honest = measure(method, "published")
        hits = honest[:, 0]
        if method == "lvq":  # The paper picks the codebook size on its test rows.
            hits = np.max([measure(method, "published", sizes=[n])[:, 0] for n in SIZES], axis=0)
        hit, auc = honest.mean(axis=0)
        print(f"| `{method}` published | {reported} | {hits.mean():.1%} | {hit:.1%} | {auc:.3f} |")
        hit, auc = measure(method, "default").mean(axis=0)
        print(f"| `{method}` default | | | {hit:.1%} | {auc:.3f} |")
    print(f"| Always the larger class | | | {1 - y.mean():.1%} | 0.500 |")
