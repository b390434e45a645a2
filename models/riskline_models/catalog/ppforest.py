"""The projection pursuit forest's entry."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from riskline_models.catalog.base import Parameters

CutName = Literal[
    "gini",
    "entropy",
    "mean",
    "mean_size",
    "mean_sd",
    "mean_se",
    "median",
    "median_size",
    "median_iqr",
    "median_iqr_size",
]


@dataclass(kw_only=True, eq=False, repr=False)
class ForestParameters(Parameters):
    name: ClassVar[str] = "ppforest"
    summary: ClassVar[str] = "A forest of trees that cut along combinations of columns"
    estimator: ClassVar[str] = "riskline_models.methods.ppforest:ProjectionForest"
    published: ClassVar[dict[str, Any] | None] = {
        "selection": "chi_square",
        "index": "lda",
        "column_share": 0.5,
        "projections": 1,
        "cut": "mean",
        "weak_share": 0.1,
    }

    trees: Annotated[int, Field(ge=1, le=1000, description="Trees to grow")] = 100
    selection: Annotated[
        Literal["auto", "chi_square", "none"],
        Field(description="Filter columns by chi-square; auto does so if it helps out of bag"),
    ] = "auto"
    significance: Annotated[
        float, Field(gt=0, lt=1, description="The level of the chi-square test")
    ] = 0.05
    index: Annotated[
        Literal["lda", "pda", "svm"], Field(description="What a node's direction optimises")
    ] = "pda"
    shrinkage: Annotated[
        float, Field(ge=0, le=1, description="How far pda shrinks covariances (lambda)")
    ] = 0.1
    column_share: Annotated[
        Annotated[float, Field(gt=0, le=1)] | None,
        Field(description="The share of columns in a projection; by default 1 to 4 columns"),
    ] = None
    projections: Annotated[
        Annotated[int, Field(ge=1, le=100)] | None,
        Field(description="Projections tried at each node; by default set by the table's size"),
    ] = None
    cut: Annotated[
        CutName,
        Field(
            description="gini and entropy grow trees down to leaf_size; the other rules "
            "grow one leaf for each class, and the trees vote"
        ),
    ] = "gini"
    leaf_size: Annotated[
        Annotated[int, Field(ge=3, le=100_000)] | None,
        Field(description="The fewest distinct rows in a leaf; by default chosen out of bag"),
    ] = None
    weak_share: Annotated[
        float, Field(ge=0, lt=1, description="The share of trees dropped for out-of-bag error")
    ] = 0.0
