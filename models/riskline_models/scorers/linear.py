"""Log-odds as a sum of one effect for each column."""

from dataclasses import dataclass

import numpy as np

from riskline_models.numeric import Floats, Integers, Mask, kernel
from riskline_models.scorers.base import Scorer

# Far past certainty, yet a sum of such effects stays finite.
_LARGEST_EFFECT = 1e100


@dataclass(frozen=True)
class Additive(Scorer, kind="additive"):
    """Column `j` owns `knots` and `effects` from `starts[j]` to `starts[j + 1]`.

    A number's effect is the line through its knots, continued past the ends. A level's is looked
    up by its code. A column without knots, or an unknown code, adds nothing.
    """

    intercept: float
    is_level: Mask
    starts: Integers
    knots: Floats
    effects: Floats

    def log_odds(self, X: Floats) -> Floats:
        return _add_effects(X, self.intercept, self.is_level, self.starts, self.knots, self.effects)

    def validate(self, width: int) -> None:
        self.require(isinstance(self.intercept, float) and np.isfinite(self.intercept), "intercept")
        self.require_array("is_level", np.bool_, width)
        self.require_array("knots", np.float64, None)
        self.require_array("effects", np.float64, len(self.knots))
        self.require_array("starts", np.int64, width + 1, below=len(self.knots) + 1)
        self.require((np.diff(self.starts) >= 0).all(), "starts")
        for knots in np.split(self.knots, self.starts)[1:-1]:
            self.require((np.diff(knots) > 0).all(), "knots")


@kernel
def _add_effects(
    X: Floats, intercept: float, is_level: Mask, starts: Integers, knots: Floats, effects: Floats
) -> Floats:
    result = np.empty(len(X))
    for row in range(len(X)):
        total = intercept
        for column in range(len(is_level)):
            value, first, end = X[row, column], starts[column], starts[column + 1]
            if is_level[column]:
                if 0 <= value < end - first:
                    total += effects[first + int(value)]
            elif end - first > 1:
                left = first
                for knot in range(first + 1, end - 1):
                    left += knots[knot] <= value
                share = (value - knots[left]) / (knots[left + 1] - knots[left])
                effect = effects[left] + share * (effects[left + 1] - effects[left])
                if not np.isnan(effect):
                    total += min(max(effect, -_LARGEST_EFFECT), _LARGEST_EFFECT)
        result[row] = total
    return result
