from typing import Literal

from riskline_models.recipe import Recipe

PromoteRule = Literal["if_better", "if_not_worse", "always", "never"]


class TrainRequest(Recipe):
    """A recipe. What it leaves out comes from the champion's: retraining names only a dataset."""

    dataset: str
    target: str | None = None  # type: ignore[assignment]
    promote: PromoteRule = "if_better"
    """When the new version becomes champion. This is never inherited."""
