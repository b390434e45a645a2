"""A cascade of SGD classifiers on quadratic polynomials."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from riskline_models.catalog.base import Parameters


@dataclass(kw_only=True, eq=False, repr=False)
class CascadeSgdParameters(Parameters):
    name: ClassVar[str] = "cascade_sgd"
    summary: ClassVar[str] = (
        "A cascade of SGD classifiers on the principal components of quadratic polynomials "
        "(Izonin and others 2025)."
    )
    estimator: ClassVar[str] = "riskline_models.methods.cascade_sgd:CascadeSgdClassifier"
    published: ClassVar[dict[str, Any]] = {
        "rows_per_class": 75_000,
        "scaling": "max_abs",
        "ramps": 0,
        "early_stopping": False,
        "linear_levels": 0,
        "passes": "probability",
        "sampling": "bootstrap",
        "max_paired": 40,
        "variance_share": 0.95,
        "pca_rows": 100_000,
        "alpha": 1e-4,
        "averaged": False,
        "epochs": 100,
    }

    rows_per_class: Annotated[
        int | None,
        Field(
            ge=10,
            le=100_000,
            description="Balance with SMOTE and NearMiss to at most this; null does not.",
        ),
    ] = None
    scaling: Annotated[
        Literal["standard", "max_abs"],
        Field(description="Standardise each column, or divide it by its largest absolute value."),
    ] = "standard"
    ramps: Annotated[
        int,
        Field(
            ge=0,
            le=32,
            description="Extra linear terms for each number, one for each quantile band.",
        ),
    ] = 8
    levels: Annotated[int, Field(ge=1, le=8, description="Levels in the cascade, at most.")] = 4
    early_stopping: Annotated[
        bool, Field(description="Stop adding levels when one does not help on validation rows.")
    ] = True
    linear_levels: Annotated[
        int, Field(ge=0, le=8, description="How many of the first levels have no quadratic terms.")
    ] = 1
    passes: Annotated[
        Literal["log_odds", "probability", "label"],
        Field(description="What a level passes on. Log-odds are also where the next level starts."),
    ] = "log_odds"
    sampling: Annotated[
        Literal["all", "bootstrap", "disjoint"],
        Field(description="A level's rows: all, a draw with replacement, or its own equal part."),
    ] = "all"
    sample_share: Annotated[
        float,
        Field(gt=0, le=1, description="The size of a bootstrap draw, as a share of the rows."),
    ] = 0.4
    max_paired: Annotated[
        int,
        Field(ge=1, le=60, description="How many columns, the strongest, enter quadratic terms."),
    ] = 16
    variance_share: Annotated[
        float | None,
        Field(
            gt=0,
            le=1,
            description="The variance that PCA keeps; 1 skips PCA, and null tunes it.",
        ),
    ] = None
    pca_rows: Annotated[
        int, Field(ge=100, le=1_000_000, description="The most rows that a level's PCA reads.")
    ] = 20_000
    alpha: Annotated[
        float | None,
        Field(
            ge=1e-9,
            le=1000,
            description="The L2 penalty on the mean loss; null chooses on validation rows.",
        ),
    ] = None
    averaged: Annotated[
        bool,
        Field(description="Fit each step to its component's variance, and average the iterates."),
    ] = True
    epochs: Annotated[
        int, Field(ge=1, le=1000, description="The most passes over a level's rows.")
    ] = 30
