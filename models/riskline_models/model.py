"""A trained model: everything needed to score a record, and the account of how it was made."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from riskline_models.cells import Flag
from riskline_models.encoding import Encoded, Encoder
from riskline_models.numeric import Floats
from riskline_models.schema import Schema
from riskline_models.scorers.base import Scorer
from riskline_models.scorers.calibrator import Calibrator

Band = Literal["low", "medium", "high"]
BANDS: tuple[Band, ...] = ("low", "medium", "high")


class Cuts(BaseModel):
    """A probability at or above a cut gets that label or band."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    threshold: float
    medium: float
    high: float
    threshold_rule: str
    band_rule: str

    def band(self, probability: float) -> Band:
        return self.bands([probability])[0]

    def bands(self, probabilities: Iterable[float]) -> list[Band]:
        medium, high = self.medium, self.high
        return [BANDS[(risk >= medium) + (risk >= high)] for risk in probabilities]

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if not (0 <= self.threshold <= 1 and 0 <= self.medium <= self.high <= 1):
            raise ValueError("cuts must lie between 0 and 1, with medium no higher than high")
        return self


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    scorer: Scorer
    """Takes `Encoded.values`, gaps included."""
    calibrator: Calibrator
    cuts: Cuts
    background: Floats
    """Synthetic encoded records: the baseline for reasons, and a bundle's probes."""
    recipe: dict[str, Any]
    report: dict[str, Any]
    provenance: dict[str, Any] = field(default_factory=dict)
    """`data_hash`, `libraries` and `contains_training_rows`."""

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.schema)

    def log_odds(self, values: Floats) -> Floats:
        """Return calibrated log-odds for rows of `Encoded.values`."""
        return self.calibrator.log_odds(self.scorer.log_odds(values))

    def probabilities(self, values: Floats) -> Floats:
        return self.calibrator.probabilities(self.scorer.log_odds(values))

    def score(self, encoded: Encoded) -> Floats:
        """Return each record's probability, and NaN for a refused one."""
        if encoded.worst < Flag.ABSENT:
            return self.probabilities(encoded.values)
        accepted = ~encoded.refused
        probabilities = np.full(len(accepted), np.nan)
        probabilities[accepted] = self.probabilities(encoded.values[accepted])
        return probabilities

    def example(self) -> dict[str, Any]:
        """Return a valid record made of typical values."""
        today = datetime.now(UTC).date()
        record: dict[str, Any] = {}
        for spec in self.schema.fields:
            value = spec.typical
            if isinstance(value, float) and spec.type == "date":
                record[spec.name] = (today - timedelta(days=round(value))).isoformat()
            else:
                is_whole = isinstance(value, float) and value.is_integer()
                record[spec.name] = int(value or 0) if is_whole else value
        return record
