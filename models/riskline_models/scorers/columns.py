"""The step that turns numbers and level codes into columns that arithmetic can use."""

from dataclasses import dataclass

import numpy as np

from riskline_models.numeric import Floats, Integers, kernel
from riskline_models.scorers.base import Step


@dataclass(frozen=True)
class Columns(Step, kind="columns"):
    """Each output reads one input, as it is, as an indicator or through a table, then scales it."""

    sources: Integers
    """The input behind each output."""
    levels: Integers
    """The code that an indicator is 1 for; -1 for any other output."""
    offsets: Integers
    """Output j has `table[offsets[j]:offsets[j + 1]]`, often empty. An unknown code reads as 0."""
    table: Floats
    curves: Floats
    """Five rows: low, high, centre, factor, bend. With z = (clip(x, low, high) - centre) * factor,
    the output is z / sqrt(1 + bend * z^2), which levels off at 1 / sqrt(bend)."""

    def apply(self, X: Floats) -> Floats:
        return _encode(X, self.sources, self.levels, self.offsets, self.table, self.curves)

    def validate(self, width: int) -> int:
        self.require_array("sources", np.int64, None, below=width)
        outputs = len(self.sources)
        self.require_array("levels", np.int64, outputs)
        self.require_array("table", np.float64, None)
        self.require_array("offsets", np.int64, outputs + 1, below=len(self.table) + 1)
        self.require_array("curves", np.float64, 5, outputs)
        self.require((self.curves[4] >= 0).all(), "curves")
        return outputs


@kernel
def _encode(
    X: Floats, sources: Integers, levels: Integers, offsets: Integers, table: Floats, curves: Floats
) -> Floats:
    result = np.empty((len(X), len(sources)))
    low, high, centre, factor, bend = curves[0], curves[1], curves[2], curves[3], curves[4]
    for row in range(len(X)):
        for column in range(len(sources)):
            value = X[row, np.uint64(sources[column])]
            size = offsets[column + 1] - offsets[column]
            if size > 0:
                value = table[offsets[column] + int(value)] if 0 <= value < size else 0.0
            elif levels[column] >= 0:
                value = 1.0 if value == levels[column] else 0.0
            result[row, column] = value
        for column in range(len(sources)):  # Apart from the look-ups, so that it runs in SIMD.
            bounded = min(max(result[row, column], low[column]), high[column])
            z = (bounded - centre[column]) * factor[column]
            result[row, column] = z / np.sqrt(1.0 + bend[column] * z * z)
    return result
