from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from riskline.monitoring.alerts import AlertView
from riskline.monitoring.drift import FieldDrift, Status
from riskline.outcomes.policy import Policy
from riskline.web.routing import LARGEST_INTEGER
from riskline_models.evaluation.sample import Metric
from riskline_models.recipe import Strict

Period = Literal["day", "week", "month"]


class Scope(Strict):
    version: Annotated[int, Field(ge=1, le=LARGEST_INTEGER)] | None = None
    """By default all versions; drift, scores and subgroups are then the champion's."""
    since: date | None = None
    """The first day, in UTC. With either date, drift is over the span, not the last records."""
    until: date | None = None
    """The last day."""
    period: Period | None = None
    """The step of the series; by default it suits the span."""
    wait: bool = False
    """Answer only when everything sent so far is counted, however long that takes."""

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("since must not be later than until")
        return self


class Drift(BaseModel):
    status: Status = "too_few"
    reference: str = ""
    """What the records are compared with."""
    records: int = 0
    independent_records: int = 0
    """What they are worth as evidence, given that some repeat."""
    fields: list[FieldDrift] = []


class Scores(BaseModel):
    edges: list[float]
    training: list[float]
    live: list[float]
    psi: float


class Performance(BaseModel):
    outcomes: int
    """The predictions that count and have a label."""
    events: int
    measured_on: int
    """Fewer than `outcomes` where the metrics come from a random sample."""
    auc: Metric
    pr_auc: Metric
    brier: Metric
    calibration_slope: Metric
    calibration_intercept: Metric
    prevalence: Metric
    mean_probability: Metric
    training_auc: float | None
    calibration: dict[str, list[float]] | None
    subgroups: list[dict[str, Any]]


class Figures(BaseModel):
    predictions: int
    refused: int
    mean_probability: float | None
    outcomes: int
    events: int
    auc: Metric
    predicted_rate: float | None
    """The mean probability of the labelled predictions, to hold against `observed_rate`."""
    observed_rate: Metric


class VersionFigures(Figures):
    version: int


class PeriodFigures(Figures):
    start: date
    drift: Status = "too_few"
    drifted_fields: list[str] = []
    largest_psi: float | None = None


class Monitoring(BaseModel):
    model: str
    version: int | None
    """The version that drift, scores and subgroups are of."""
    up_to_date: bool
    """False while records or labels from before this call are still being counted."""
    predictions: int
    refused: int
    refused_by_field: dict[str, int]
    scores: Scores | None
    drift: Drift
    performance: Performance
    versions: list[VersionFigures]
    period: Period
    series: list[PeriodFigures]
    feed: Policy
    alerts: list[AlertView]


class Overview(BaseModel):
    """A model's last 30 days."""

    model: str
    predictions: int
    refused: int
    daily: list[int]
    """Predictions a day, ending with today."""
    alerts: list[AlertView]
