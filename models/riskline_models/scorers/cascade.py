"""A cascade in which each level is one quadratic form."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from riskline_models.numeric import Floats, Integers, kernel
from riskline_models.scorers.base import Scorer
from riskline_models.scorers.lanes import BLOCK, load_block, multiply

Passes = Literal["log_odds", "probability", "label"]

_PASSES = get_args(Passes)
# Each level may square what the last passed on, which must not run away on an odd record.
_LARGEST_PASSED = 12.0


@dataclass(frozen=True)
class Cascade(Scorer, kind="cascade"):
    """Level k gives the log-odds p'Ap + b'z + c, and the last level answers.

    z is the inputs followed by what each level passes on (0 until it has), and p is `z[paired]`.
    """

    paired: Integers
    quadratic: Floats
    """Shape (levels, paired, paired)."""
    linear: Floats
    """Shape (levels, inputs + levels)."""
    constant: Floats
    passes: Passes

    def log_odds(self, X: Floats) -> Floats:
        return self._run(X)[-1, :]

    def passed_on(self, X: Floats) -> Floats:
        """Return what each level passes on, of shape (levels, rows)."""
        return self._run(X)[:-1]

    def _run(self, X: Floats) -> Floats:
        passes = _PASSES.index(self.passes)
        return _cascade(X, self.paired, self.quadratic, self.linear, self.constant, passes)

    def validate(self, width: int) -> None:
        self.require_array("constant", np.float64, None)
        levels = len(self.constant)
        self.require(levels and self.passes in _PASSES, "levels")
        self.require_array("paired", np.int64, None, below=width + levels)
        self.require_array("quadratic", np.float64, levels, len(self.paired), len(self.paired))
        self.require_array("linear", np.float64, levels, width + levels)


@kernel
def _cascade(
    X: Floats, paired: Integers, quadratic: Floats, linear: Floats, constant: Floats, passes: int
) -> Floats:
    levels, width = len(constant), X.shape[1]
    result = np.zeros((levels + 1, len(X)))
    lanes = min(len(X), BLOCK)
    z, total = np.empty((width + levels, lanes)), np.empty((1, lanes))
    p, product = np.empty((len(paired), lanes)), np.empty((len(paired), lanes))
    for start in range(0, len(X), BLOCK):
        records = load_block(z, X, start)
        z[width:] = 0.0
        for level in range(levels):
            multiply(total, linear[level : level + 1], z, records)
            for index, column in enumerate(paired):
                for record in range(records):
                    p[index, record] = z[column, record]
            multiply(product, quadratic[level], p, records)
            for index in range(len(paired)):
                for record in range(records):
                    total[0, record] += p[index, record] * product[index, record]
            for record in range(records):
                log_odds = total[0, record] + constant[level]
                if passes == 0:
                    passed = min(max(log_odds, -_LARGEST_PASSED), _LARGEST_PASSED)
                elif passes == 1:
                    passed = 1.0 / (1.0 + np.exp(-log_odds))
                else:
                    passed = 1.0 if log_odds > 0 else 0.0
                z[width + level, record] = result[level, start + record] = passed
                result[levels, start + record] = log_odds
    return result
