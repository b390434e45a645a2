"""Learning vector quantisation's entry in the catalogue."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from riskline_models.catalog.base import Parameters


@dataclass(kw_only=True, eq=False, repr=False)
class LVQParameters(Parameters):
    name: ClassVar[str] = "lvq"
    summary: ClassVar[str] = "Learning vector quantisation: the nearest prototype of each class."
    estimator: ClassVar[str] = "riskline_models.methods.lvq:LVQClassifier"
    published: ClassVar[dict[str, Any] | None] = {
        "start": "rows",
        "scoring": "accuracy",
        "output": "nearest",
        "balance": False,
        "weigh_columns": False,
    }

    sizes: Annotated[
        tuple[Annotated[int, Field(ge=2, le=500)], ...],
        Field(
            min_length=1,
            max_length=10,
            description="Codebook sizes to try, over all classes; validation rows choose one.",
        ),
    ] = (2, 10, 30, 50)
    start: Annotated[
        Literal["means", "rows"],
        Field(description="Start at the means of clusters, or at random training rows."),
    ] = "means"
    scoring: Annotated[
        Literal["auc", "accuracy"], Field(description="What the codebook size is chosen by.")
    ] = "auc"
    output: Annotated[
        Literal["distances", "nearest"],
        Field(description="Grade the risk by relative distances, or use the nearest class alone."),
    ] = "distances"
    balance: Annotated[bool, Field(description="Present every class equally often.")] = True
    weigh_columns: Annotated[
        bool, Field(description="Stretch each column by how well it tells the classes apart.")
    ] = True
    learning_rate: Annotated[
        float, Field(gt=0, le=0.5, description="The first step's size; it falls evenly to zero.")
    ] = 0.02
    steps: Annotated[
        int, Field(ge=1, le=10_000, description="Rows presented for each prototype.")
    ] = 500
