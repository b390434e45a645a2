from datetime import datetime
from typing import Annotated

from pydantic import Field

from riskline.auth.roles import Role
from riskline.auth.service import DEFAULT_OVERLAP_HOURS
from riskline.auth.tables import Key
from riskline.web.routing import LARGEST_INTEGER, MODEL_NAME_PATTERN, Moment, View
from riskline_models.recipe import Strict


class KeyLimits(Strict):
    expires_at: Moment | None = None
    requests_per_minute: int | None = Field(None, ge=1, le=LARGEST_INTEGER)
    """For each API process."""


class NewKey(KeyLimits):
    name: str = Field(max_length=100, min_length=1, pattern=r"^[^\x00-\x1f]*$")
    role: Role
    models: list[Annotated[str, Field(pattern=MODEL_NAME_PATTERN)]] | None = Field(
        None, max_length=1_000
    )
    """Limit the key to these models."""


class Rotation(Strict):
    overlap_hours: float = Field(DEFAULT_OVERLAP_HOURS, ge=0, le=365 * 24)
    """How long the old key still works."""
    expires_at: Moment | None = None
    """By default the new key lasts as long as the old one was made to."""


class KeyView(View):
    id: str
    name: str
    role: Role
    models: list[str] | None
    requests_per_minute: int | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class CreatedKey(KeyView):
    key: str | None = Field(description="Shown this once: null in the answer to a repeat.")

    @classmethod
    def of(cls, key: Key, secret: str) -> "CreatedKey":
        return cls(**dict(KeyView.model_validate(key)), key=secret)
