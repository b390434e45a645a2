from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from riskline.web.routing import MODEL_NAME_PATTERN, View
from riskline.webhooks.events import Event
from riskline.webhooks.tables import DeliveryState
from riskline_models.recipe import Strict

_Url = Annotated[str, Field(max_length=2_000, examples=["https://example.com/hooks"])]
_Events = Annotated[list[Event], Field(min_length=1, max_length=len(Event))]
_Description = Annotated[str, Field(max_length=200)]


class NewWebhook(Strict):
    url: _Url
    events: _Events = [event for event in Event if event is not Event.ENTERED_HIGH_BAND]
    """By default, all that name no record."""
    model: Annotated[str, Field(pattern=MODEL_NAME_PATTERN)] | None = None
    """By default, all models."""
    description: _Description = ""


class WebhookChange(Strict):
    """What is left out stays as it is."""

    url: _Url | None = None
    events: _Events | None = None
    description: _Description | None = None
    enabled: bool | None = None
    """While it is disabled, nothing is queued for it or sent."""


class SecretRotation(Strict):
    overlap_hours: float = Field(24, ge=0, le=24 * 30)
    """For so long, deliveries are signed with the old secret too."""


class WebhookView(View):
    id: str
    url: str
    events: list[Event]
    model: str | None
    description: str
    enabled: bool
    created_by: str
    created_at: datetime


class WebhookWithSecret(WebhookView):
    secret: str = Field(description="Shown only now.")


class DeliveryView(View):
    id: str
    type: str
    state: DeliveryState
    attempts: int
    attempted_at: datetime | None
    status: int | None = Field(description="Of the last attempt's answer.")
    error: str | None
    due_at: datetime | None = Field(description="The earliest time of the next attempt.")
    created_at: datetime
    payload: dict[str, Any] = {}


class Resent(View):
    deliveries: int
