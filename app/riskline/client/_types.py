"""What the server answers. Properties that a newer server adds are ignored."""

from typing import Any, Literal

from msgspec import Struct


class Dataset(Struct, frozen=True):
    id: str
    name: str | None
    rows: int
    columns: list[dict[str, Any]]
    notes: list[str]


class Job(Struct, frozen=True):
    id: str
    kind: str
    model: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    stage: str | None = None
    error: str | None = None
    result: dict[str, Any] | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


class Model(Struct, frozen=True):
    name: str
    champion: int | None
    starter: bool
    suspended: bool
    outcome: str | None
    id_column: str | None
    aliases: dict[str, str]
    fields: list[dict[str, Any]]
    example: dict[str, Any] | None


class Note(Struct, frozen=True):
    field: str
    detail: str


class Reason(Struct, frozen=True):
    field: str
    value: Any
    contribution: float


class Prediction(Struct):
    """With `on_error="skip"`, a refused record has an `error` and no probability."""

    id: Any
    prediction_id: str
    probability: float | None = None
    label: bool | None = None
    band: Literal["low", "medium", "high"] | None = None
    reasons: list[Reason] = []
    warnings: list[Note] = []
    error: str | None = None
    version: int = 0
    starter: bool = False


class Receipt(Struct, frozen=True):
    accepted: int
    unknown_count: int
    unknown: list[str] = []
    """The first of the ids that the model has not scored."""
