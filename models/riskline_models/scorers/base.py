"""Fitted state as plain arrays, and the arithmetic that applies it.

A part is a frozen dataclass of arrays, plain values and other parts, so a bundle can store it
without pickle. Parts take C-ordered float64 matrices, and give a row the same result whatever
other rows come with it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from riskline_models.errors import BundleError
from riskline_models.numeric import Floats, sigmoid


class Part:
    """Subclasses name their kind, which bundles store: `class Linear(Scorer, kind="linear")`."""

    kinds: ClassVar[dict[str, type["Part"]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            Part.kinds[kind] = cls

    def require(self, condition: object, what: str) -> None:
        if not condition:
            raise BundleError(f"The bundle is damaged: its {self.kind} part has invalid {what}.")

    def require_array(
        self, name: str, dtype: type[np.generic], *shape: int | None, below: int | None = None
    ) -> None:
        """Check an array's type and shape (None is any length); `below` bounds indices."""
        array: Any = getattr(self, name)
        self.require(isinstance(array, np.ndarray) and array.dtype == dtype, name)
        self.require(array.ndim == len(shape), name)
        sizes = zip(shape, array.shape, strict=True)
        self.require(all(wanted in (None, size) for wanted, size in sizes), name)
        self.require(np.isfinite(array).all(), name)
        if below is not None:
            self.require(((array >= 0) & (array < below)).all(), name)


class Step(Part, ABC):
    """Turns columns into other columns."""

    @abstractmethod
    def apply(self, X: Floats) -> Floats: ...

    @abstractmethod
    def validate(self, width: int) -> int:
        """Prove that `apply` stays in bounds on any values of this width; return the new width."""


class Scorer(Part, ABC):
    """Turns columns into uncalibrated log-odds."""

    @abstractmethod
    def log_odds(self, X: Floats) -> Floats:
        """Return the finite log-odds of the second of two classes, of shape (rows,)."""

    @abstractmethod
    def validate(self, width: int) -> None:
        """Prove that `log_odds` ends and stays in bounds on any values of this width."""

    def probabilities(self, X: Floats) -> Floats:
        """Return shape (rows, classes). Scorers that take more than two classes override this."""
        positive = sigmoid(self.log_odds(X))
        return np.column_stack([1.0 - positive, positive])


@dataclass(frozen=True)
class Chain(Scorer, kind="chain"):
    """Steps in order, then a scorer."""

    steps: tuple[Step, ...]
    scorer: Scorer

    def prepare(self, X: Floats) -> Floats:
        for step in self.steps:
            X = step.apply(X)
        return X

    def log_odds(self, X: Floats) -> Floats:
        return self.scorer.log_odds(self.prepare(X))

    def probabilities(self, X: Floats) -> Floats:
        return self.scorer.probabilities(self.prepare(X))

    def validate(self, width: int) -> None:
        for step in self.steps:
            width = step.validate(width)
        self.scorer.validate(width)
