"""The flat answer. A CRM's flow builder binds plain values, and chokes on nested lists."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from riskline.integrations.flat_text import TOP_REASONS, reason_texts, warning_text
from riskline.predictions.entries import record_key
from riskline.registry.champions import Served
from riskline.scoring.core import Answer


class Score(BaseModel):
    """Every property is always there, so that writing them back clears the last score's."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    """The record's identifier, or empty if it had none."""
    prediction_id: str
    """Names this prediction in the log, and when its outcome is reported."""
    probability: float
    """From 0 to 1."""
    percent: float
    """The probability from 0 to 100, for a percent field."""
    label: bool
    """Whether the probability is at or above the model's threshold."""
    band: Literal["low", "medium", "high"]
    """The risk band."""
    reason_1: str
    """The field that moved this estimate most, in words."""
    reason_2: str
    """The second reason."""
    reason_3: str
    """The third reason."""
    warnings: str
    """Values that were estimated or clamped, or empty if none were."""
    model: str
    """The model's name."""
    version: int
    """The version that answered."""
    starter: bool
    """True for a shipped model, which has not been trained on your data."""

    @classmethod
    def of(cls, served: Served, answer: Answer) -> "Score":
        reasons = [*reason_texts(answer), *[""] * TOP_REASONS]
        return cls.model_validate(
            {
                "id": record_key(answer.id) or "",
                "prediction_id": answer.prediction_id,
                "probability": answer.probability,
                "percent": round(100 * (answer.probability or 0), 2),
                "label": answer.label,
                "band": answer.band,
                **{f"reason_{place + 1}": reasons[place] for place in range(TOP_REASONS)},
                "warnings": warning_text(answer),
                "model": served.name,
                "version": served.version,
                "starter": served.starter,
            }
        )


class Refusal(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    status: int
    """The HTTP status."""
    error: str
    """What is wrong: each field, with its rule."""
