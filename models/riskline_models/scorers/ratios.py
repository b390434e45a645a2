"""The step that picks columns and divides some by others."""

from dataclasses import dataclass

import numpy as np

from riskline_models.numeric import Floats, Integers, kernel
from riskline_models.scorers.base import Step


@dataclass(frozen=True)
class Ratios(Step, kind="ratios"):
    """Each output is x[top] / (|x[bottom]| + floor) - centre, without |x[bottom]| if it is top."""

    tops: Integers
    bottoms: Integers
    floors: Floats
    centres: Floats

    def apply(self, X: Floats) -> Floats:
        return _divide(X, self.tops, self.bottoms, self.floors, self.centres)

    def validate(self, width: int) -> int:
        self.require_array("tops", np.int64, None, below=width)
        outputs = len(self.tops)
        self.require_array("bottoms", np.int64, outputs, below=width)
        self.require_array("floors", np.float64, outputs)
        self.require_array("centres", np.float64, outputs)
        self.require((self.floors > 0).all(), "floors")
        return outputs


@kernel
def _divide(
    X: Floats, tops: Integers, bottoms: Integers, floors: Floats, centres: Floats
) -> Floats:
    result = np.empty((len(X), len(tops)))
    for row in range(len(X)):
        for column in range(len(tops)):
            top, bottom = np.uint64(tops[column]), np.uint64(bottoms[column])
            divisor = floors[column] + (0.0 if top == bottom else abs(X[row, bottom]))
            result[row, column] = X[row, top] / divisor - centres[column]
    return result
