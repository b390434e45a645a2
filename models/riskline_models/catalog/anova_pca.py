"""The entry of ANOVA-ranked principal components in the catalogue."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from riskline_models.catalog.base import Parameters


@dataclass(kw_only=True, eq=False, repr=False)
class AnovaPCAParameters(Parameters):
    name: ClassVar[str] = "anova_pca"
    summary: ClassVar[str] = "Principal components ranked by ANOVA, then an SVM or a decision tree."
    estimator: ClassVar[str] = "riskline_models.methods.anova_pca:AnovaPCAClassifier"
    published: ClassVar[dict[str, Any] | None] = {
        "classifier": "best",
        "scoring": "accuracy",
        "scaling": "range",
        "random_features": 0,
        "min_leaf": 1,
    }

    ranking: Annotated[
        Literal["anova", "variance"],
        Field(description="Rank by F and search for a share, or cut by cumulative variance."),
    ] = "anova"
    variance: Annotated[
        float, Field(gt=0, le=1, description="The share to keep when the ranking is by variance.")
    ] = 0.95
    classifier: Annotated[
        Literal["svm", "tree", "best"],
        Field(description="An RBF SVM, a decision tree, or whichever scores higher."),
    ] = "svm"
    scoring: Annotated[
        Literal["auc", "accuracy"], Field(description="What the bootstraps measure.")
    ] = "auc"
    scaling: Annotated[
        Literal["relevance", "range"],
        Field(
            description="relevance: robust columns, and components spread by their F. "
            "range: standardised columns, and components from 0 to 1."
        ),
    ] = "relevance"
    bootstraps: Annotated[int, Field(ge=1, le=50, description="Draws for each share.")] = 10
    draw_share: Annotated[
        float, Field(ge=0.1, le=1, description="The size of a draw, as a share of the rows.")
    ] = 0.7
    search_rows: Annotated[
        int, Field(ge=100, le=25_000, description="The bootstraps use a sample of this many rows.")
    ] = 3000
    C: Annotated[float, Field(ge=1e-4, le=100, description="The SVM's cost of errors.")] = 1.0
    random_features: Annotated[
        int,
        Field(
            ge=0,
            le=2048,
            description="Features that approximate the kernel. 0 is the exact SVM, "
            "which stores training rows.",
        ),
    ] = 256
    min_leaf: Annotated[int, Field(ge=1, description="The fewest rows in a leaf of the tree.")] = 20
