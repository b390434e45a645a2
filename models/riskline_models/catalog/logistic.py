"""Logistic regression's entry in the catalogue."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import Field

from riskline_models.catalog.base import Parameters


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticParameters(Parameters):
    name: ClassVar[str] = "logistic"
    summary: ClassVar[str] = "Logistic regression with smooth terms, odds ratios and their tests."
    estimator: ClassVar[str] = "riskline_models.methods.logistic:LogisticClassifier"
    published: ClassVar[dict[str, Any] | None] = {"penalty": 0.0, "smooth": False, "select": True}

    penalty: Annotated[
        float | None,
        Field(
            ge=0,
            le=1e9,
            description="Ridge strength. Null chooses it from the training rows; "
            "0 fits straight lines by maximum likelihood.",
        ),
    ] = None
    smooth: Annotated[
        bool, Field(description="Let a number's effect bend where the data show that it does.")
    ] = True
    select: Annotated[
        bool, Field(description="Refit on the columns whose Wald test is significant.")
    ] = False
    significance: Annotated[
        float, Field(gt=0, lt=1, description="The level of the tests and of the intervals.")
    ] = 0.05
    vif_limit: Annotated[
        float, Field(ge=1, description="Terms with a larger variance inflation are flagged.")
    ] = 10.0
    inference: Annotated[
        bool, Field(description="Report the odds ratios and tests of the unpenalised fit.")
    ] = True
