from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from riskline.web.routing import LARGEST_INTEGER, View
from riskline_models.recipe import BandRules, CutRule, Recipe, Share, Strict

PromoteRule = Literal["if_better", "if_not_worse", "always", "never"]


class LogWindow(Strict):
    """Which of the logged predictions with outcomes to take; by default all."""

    days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    """Those made within this many days of the latest one."""
    rows: Annotated[int, Field(ge=1, le=LARGEST_INTEGER)] | None = None
    """At most this many, the latest."""


class Source(Strict):
    """Where the labelled rows come from. Several sources are joined."""

    dataset: str | None = None
    datasets: list[str] = Field([], max_length=200)
    """Several, oldest first."""
    dataset_name: str | None = None
    """The newest dataset that was uploaded under this name."""
    logged: bool | LogWindow = False
    """The model's logged inputs, joined with their outcomes."""

    @model_validator(mode="after")
    def _names_rows(self) -> Self:
        if not (self.dataset or self.datasets or self.dataset_name or self.logged):
            raise ValueError('name the rows as "dataset", "datasets", "dataset_name" or "logged"')
        return self


class Gate(Strict):
    promote: PromoteRule = "if_better"
    """When the new version becomes champion. This is never inherited."""
    margin: float = Field(0.01, ge=0, le=0.5)
    """The loss of AUC, or of Brier skill, that `if_not_worse` puts up with."""


class TrainRequest(Gate, Source, Recipe):
    """A recipe. What it leaves out comes from the champion's: retraining names only its rows."""

    target: str | None = None  # type: ignore[assignment]


class ValidateRequest(Source):
    target: str | None = None
    """The column of outcomes; by default the one that the version was trained on."""
    positive: str | bool | int | float | None = None
    as_of: date | None = None
    """The date that date fields are measured from, where the table has no column for it."""


class RecalibrateRequest(Gate, ValidateRequest):
    promote: PromoteRule = "if_not_worse"
    keep_seen_rows: bool = False
    """Also use rows that match the version's own, as when the same people are followed anew."""


class CutsRequest(Strict):
    """What is left out stays as it is."""

    threshold: CutRule | Share | None = None
    bands: BandRules | None = None
    promote: Literal["if_champion", "never"] = "if_champion"
    """By default the new version takes over where the old one is champion."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.threshold is None and self.bands is None:
            raise ValueError('give "threshold", "bands" or both')
        return self


class ValidationSummary(View):
    id: str
    model: str
    version: int
    source: dict[str, Any]
    rows: int
    seen_rows: int | None = Field(description="Of the table; null where that cannot be told.")
    auc: float | None
    created_by: str
    created_at: datetime


class ValidationView(ValidationSummary):
    report: dict[str, Any]
