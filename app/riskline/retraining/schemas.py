from datetime import UTC, datetime
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import BaseModel, Field, field_validator, model_validator

from riskline.database import now
from riskline.registry.schemas import Number
from riskline.training.schemas import PromoteRule, TrainRequest
from riskline_models.recipe import Strict

Trigger = Literal["schedule", "alert"]


class ScheduledRequest(TrainRequest):
    promote: PromoteRule = "if_not_worse"


class Retraining(Strict):
    cron: str | None = Field(None, max_length=200, examples=["0 3 1 * *"])
    """When to retrain: minute, hour, day of month, month and day of week."""
    timezone: str = Field("UTC", max_length=100)
    on_alert: list[Literal["drift", "performance"]] = []
    """The kinds of alert that start retraining."""
    retry_hours: float = Field(24, gt=0, le=8_760)
    """While such an alert stays open, how often to try again with newer outcomes."""
    recipe: ScheduledRequest = ScheduledRequest(logged=True)
    """As for the train route; by default all logged predictions with outcomes."""

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError) as error:
            raise ValueError("must be a time zone such as Europe/Berlin") from error
        return name

    @model_validator(mode="after")
    def _has_a_trigger(self) -> Self:
        if self.cron is None and not self.on_alert:
            raise ValueError('give "cron", "on_alert" or both')
        try:
            if self.cron is not None and self.next_run() is None:
                raise ValueError("cron names a time that never comes")
        except CronSimError as error:
            raise ValueError(f'cron must be like "0 3 1 * *": {error}') from error
        return self

    def next_run(self) -> datetime | None:
        if self.cron is None:
            return None
        moment = next(CronSim(self.cron, now().astimezone(ZoneInfo(self.timezone))), None)
        return moment and moment.astimezone(UTC)

    def as_given(self) -> dict[str, Any]:
        """What the recipe leaves out must stay out, to be inherited at each run."""
        recipe = self.recipe.model_dump(mode="json", exclude_unset=True)
        return self.model_dump(mode="json") | {"recipe": recipe | {"promote": self.recipe.promote}}


class Run(BaseModel):
    at: datetime
    trigger: Trigger
    job: str | None = None
    skipped: str | None = Field(None, description="Why no job was started.")


class RetrainingView(BaseModel):
    cron: str | None
    timezone: str
    on_alert: list[str]
    retry_hours: float
    recipe: dict[str, Any]
    next_run: datetime | None
    last: Run | None


class ShadowRequest(Strict):
    version: Number


class ShadowView(BaseModel):
    version: int
    started_at: datetime
    stopped_at: datetime | None
    scored: int
    refused: int = Field(description="Records that were served, and that the shadow refuses.")
    mean_probability: float | None
    mean_served: float | None
    mean_difference: float | None = Field(description="Absolute, from the probability served.")
    outcomes: int
    comparison: dict[str, Any] | None = Field(description="The shadow less what was served.")
    finding: str
