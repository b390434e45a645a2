"""The map from a scorer's log-odds to calibrated ones."""

from dataclasses import dataclass

import numpy as np

from riskline_models.numeric import Floats, kernel
from riskline_models.scorers.base import Part

# No data set supports certainty: this keeps probabilities about 1e-13 from 0 and 1.
_LARGEST_LOG_ODDS = 30.0


@dataclass(frozen=True)
class Calibrator(Part, kind="calibrator"):
    """A strictly increasing line through knots, so calibration never changes a ranking."""

    raw: Floats
    calibrated: Floats

    def log_odds(self, raw: Floats) -> Floats:
        return _interpolate(raw, self.raw, self.calibrated, False)

    def probabilities(self, raw: Floats) -> Floats:
        return _interpolate(raw, self.raw, self.calibrated, True)

    def validate(self) -> None:
        self.require_array("raw", np.float64, None)
        self.require_array("calibrated", np.float64, len(self.raw))
        self.require(len(self.raw) >= 2, "knots")
        self.require((np.diff([self.raw, self.calibrated]) > 0).all(), "knots")


@kernel
def _interpolate(raw: Floats, x: Floats, y: Floats, as_probability: bool) -> Floats:
    result = np.empty(len(raw))
    for row in range(len(raw)):
        knot = 1
        while knot < len(x) - 1 and x[knot] < raw[row]:
            knot += 1
        slope = (y[knot] - y[knot - 1]) / (x[knot] - x[knot - 1])
        value = y[knot - 1] + slope * (raw[row] - x[knot - 1])
        value = min(max(value, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)
        result[row] = 1.0 / (1.0 + np.exp(-value)) if as_probability else value
    return result
