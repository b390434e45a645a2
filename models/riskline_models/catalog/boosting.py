"""Gradient boosting's entry."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from riskline_models.catalog.base import Parameters


@dataclass(kw_only=True, eq=False, repr=False)
class BoostingParameters(Parameters):
    name: ClassVar[str] = "boosting"
    summary: ClassVar[str] = "Gradient-boosted trees"
    estimator: ClassVar[str] = "riskline_models.methods.boosting:Boosting"

    rounds: Annotated[
        int,
        Field(
            ge=1, le=5000, description="The most trees in a booster; fewer learn at a higher rate"
        ),
    ] = 200
    learning_rate: Annotated[
        Annotated[float, Field(gt=0, le=1)] | None,
        Field(description="By default set by the table's length and by rounds"),
    ] = None
    leaves: Annotated[
        Annotated[int, Field(ge=2, le=256)] | None,
        Field(description="Leaves in a tree; by default more for a longer table"),
    ] = None
    leaf_size: Annotated[
        Annotated[int, Field(ge=3, le=100_000)] | None,
        Field(description="The fewest rows in a leaf; by default more for a longer table"),
    ] = None
    l2: Annotated[
        Annotated[float, Field(ge=0, le=1e6)] | None,
        Field(description="The penalty on leaf values; by default more for a longer table"),
    ] = None
    column_share: Annotated[
        float, Field(gt=0, le=1, description="The share of columns that a split may choose from")
    ] = 0.3
    ratios: Annotated[
        Annotated[int, Field(ge=0, le=16)] | None,
        Field(description="Leading numbers to divide by one another; by default 3 to 7"),
    ] = None
    bags: Annotated[
        Annotated[int, Field(ge=1, le=10)] | None,
        Field(description="Boosters to average, each validated on other rows; more if short"),
    ] = None
