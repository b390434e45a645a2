"""The automatic blend's entry in the catalogue."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from riskline_models.catalog.base import Parameters


@dataclass(kw_only=True, eq=False, repr=False)
class AutoParameters(Parameters):
    name = "auto"
    summary = "Fits several methods on the same folds and blends those that add something."
    estimator = "riskline_models.methods.auto:AutoClassifier"

    time_budget: Annotated[
        Annotated[float, Field(ge=1, le=86_400)] | None,
        Field(
            description="Seconds of fitting on one core to plan for, which set how many methods "
            "run. Null runs those that suit the table's length."
        ),
    ] = None
