"""A weighted mean of several scorers' log-odds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskline_models.numeric import Floats
from riskline_models.scorers.base import Scorer


@dataclass(frozen=True)
class Blend(Scorer, kind="blend"):
    members: tuple[Scorer, ...]
    weights: Floats

    @cached_property
    def _terms(self) -> list[tuple[Scorer, float]]:
        return list(zip(self.members, self.weights.tolist(), strict=True))

    def log_odds(self, X: Floats) -> Floats:
        total = np.zeros(len(X))
        for member, weight in self._terms:
            total += weight * member.log_odds(X)
        return total

    def validate(self, width: int) -> None:
        self.require(self.members, "members")
        self.require_array("weights", np.float64, len(self.members))
        self.require((np.abs(self.weights) <= 1).all(), "weights")
        for member in self.members:
            self.require(isinstance(member, Scorer), "members")
            member.validate(width)
