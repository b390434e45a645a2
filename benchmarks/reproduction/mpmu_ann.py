"""Deshpande and Ragha 2024 on the MSF survey and seven KEEL sets, with the split in three places.

python -m benchmarks.reproduction.mpmu_ann
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks.data import data_path
from riskline_models.catalog import create_estimator
from riskline_models.methods.mpmu_ann import MPMU
from riskline_models.numeric import Floats, Integers

SEEDS = range(2)
PHYSICAL = cs.by_name(
    *("Age_Of_Mother", "weight_before_preg", "wt_before_delivery", "Height_cm", "BMI"),
    *("Hemoglobin", "PCOS", "Age_Father", "Fertility_Treatment", "Miscarrage_History"),
    *("Time_Taken_To_Concieve", "IVF"),
) | cs.starts_with("Menstrual_Cycle_", "Issue_")
SOCIAL = cs.by_name(
    "Yrs_Of_Marriage", "Sibling", "No_of_sibling", "Education", "Family_Income", "Leave"
) | cs.starts_with("Hobbies_", "Family_Support_", "You_Support_")
STRESS = cs.starts_with("Travel_Time_", "Work_Hours_", "Stress_", "Happy", "depressed_")
MSF_GROUPS = {
    "physical": PHYSICAL,
    "lifestyle": ~(PHYSICAL | SOCIAL | STRESS),
    "stress": STRESS,
    "social": SOCIAL,
    "first three": ~SOCIAL,
}
# The paper's AUC for a forest after scaling alone, a forest after MPMU, and an MLP after MPMU.
REPORTED = {
    "physical": (0.60, 0.93, 0.78),
    "lifestyle": (0.54, 0.95, 0.84),
    "stress": (0.51, 0.88, 0.69),
    "social": (0.51, 0.94, 0.75),
    "first three": (0.58, 0.77, 0.88),
    "ecoli3": (0.95, 0.95, 0.98),
    "pima": (0.82, 0.85, 0.87),
    "yeast-2_vs_4": (1, 0.99, 0.96),
    "page-blocks0": (0.99, 1, 0.99),
    "segment0": (1, 1, 1),
    "vehicle2": (1, 1, 1),
    "vowel0": (1, 1, 1),
}

Split = list[Any]
"""Training rows, test rows, training labels, test labels."""


def tables() -> Iterator[tuple[str, Floats, Integers]]:
    msf = pl.read_csv(data_path("msf_450"), infer_schema_length=None)
    predictors = msf[:, 1 : msf.columns.index("PreTerm")]
    for name in REPORTED:
        if name in MSF_GROUPS:
            X, y = predictors.select(MSF_GROUPS[name]), msf["PreTerm"]
        else:
            keel = pl.read_csv(data_path(f"keel_{name}"), infer_schema_length=None)
            X = keel.drop("Class", "TT", "SpeakerNumber", strict=False)
            y = keel["Class"] == "positive"
        X = X.cast(pl.Float64).fill_null(0)
        yield name, X.to_numpy(), y.cast(pl.Int64).to_numpy()
    rng = np.random.default_rng(0)
    yield "pure noise", rng.normal(size=(1000, 22)), (np.arange(1000) < 172).astype(np.int64)


def split(X: Floats, y: Integers, seed: int) -> Split:
    return list(train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed))


def resampled(parts: Split, sampler: MPMU) -> Split:
    X, y = sampler.fit_resample(parts[0], parts[2])
    return [X, parts[1], y, parts[3]]


def protocols(X: Floats, y: Integers, seed: int) -> list[Split]:
    """Split after step 5, after step 4, and first."""
    unit, sampler = normalize(X), partial(MPMU, random_state=seed)
    penalised = sampler(upsampling=0.0).fit_resample(unit, y)
    return [
        split(*sampler().fit_resample(unit, y), seed),
        resampled(split(*penalised, seed), sampler(coefficient=0.0)),
        resampled(split(unit, y, seed), sampler()),
    ]


def auc(make: Callable[..., Any], parts: Split, seed: int) -> float:
    model = make(random_state=seed).fit(parts[0], parts[2])
    return float(roc_auc_score(parts[3], model.predict_proba(parts[1])[:, 1]))


def measure(X: Floats, y: Integers, seed: int) -> list[float]:
    forest = partial(RandomForestClassifier, 50)
    # These rows have been through MPMU already, so the estimator must leave them as they are.
    bare = {"scaling": "none", "coefficient": 0, "upsampling": 0, "row_budget": 100_000}
    network = partial(create_estimator, "mpmu_ann", "published", bare)
    splits = protocols(X, y, seed)
    return [
        auc(forest, split(normalize(X), y, seed), seed),
        *(auc(make, parts, seed) for make in (forest, network) for parts in splits),
        auc(partial(create_estimator, "mpmu_ann"), split(X, y, seed), seed),
    ]


def main() -> None:
    forests, networks = [], []
    with threadpool_limits(1):
        for name, X, y in tables():
            ours = [f"{mean:.2f}" for mean in np.mean([measure(X, y, s) for s in SEEDS], axis=0)]
            paper = [f"{figure:.2f}" for figure in REPORTED.get(name, ())] or [""] * 3
            forests.append([name, paper[0], ours[0], paper[1], *ours[1:4]])
            networks.append([name, paper[2], *ours[4:]])
    places = ["Split after step 5", "Split after step 4", "Split first"]
    for header, rows in [
        (["Random forest", "Scaling alone, paper", "Ours", "MPMU, paper", *places], forests),
        (["Network", "MLP with MPMU, paper", *places, "Default, split first"], networks),
    ]:
        lines = (header, ["---"] * len(header), *rows)
        print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
