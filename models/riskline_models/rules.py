"""A schema's rules as rows of numbers, and the loop that applies them to cells."""

import numpy as np
from numpy.typing import NDArray

from riskline_models.cells import (
    ABSENT_MARK,
    LARGEST,
    OTHER_LEVEL_MARK,
    UNDATED_MARK,
    UNREADABLE_MARK,
    Flag,
)
from riskline_models.numeric import Floats, kernel
from riskline_models.schema import Field

Flags = NDArray[np.uint8]

_NUMBER, _DATE, _CLOSED_LEVELS, _OPEN_LEVELS = range(4)
_KIND, _MINIMUM, _MAXIMUM, _LOW, _HIGH, _OPTIONAL, _EVIDENCE, _RELIANCE, _FROM, _TO = range(10)


def rule_of(field: Field) -> list[float]:
    kind = {"number": _NUMBER, "date": _DATE, "level": _CLOSED_LEVELS + field.open}[field.type]
    high = len(field.levels) if field.type == "level" else field.high
    limits = ((field.minimum, -1), (field.maximum, 1), (field.low, -1), (high, 1))
    bounds = [sign * np.inf if limit is None else limit for limit, sign in limits]
    # The cells that break no rule and need no change, which most are.
    lowest, highest = max(*bounds[::2], -LARGEST), min(*bounds[1::2], LARGEST)
    usual = {"number": (lowest, highest), "level": (0, len(field.levels)), "date": (1, 0)}
    gaps = field.optional, field.gap_is_evidence, field.reliance
    return [float(kind), *bounds, *gaps, *usual[field.type]]


@kernel
def apply_rules(
    given: Floats, as_of: Floats, rules: Floats, allow_missing: bool, values: Floats, flags: Flags
) -> int:
    worst = 0
    rows, width = given.shape
    for row in range(rows):
        gaps, missed, unforeseen = 0, 0.0, 0.0
        for column in range(width):
            cell = given[row, column]
            if rules[column, _FROM] <= cell <= rules[column, _TO]:
                values[row, column], flags[row, column] = cell, Flag.CLEAN.value
                continue
            rule = rules[column]
            value, flag = np.nan, Flag.CLEAN
            if cell == ABSENT_MARK and not (allow_missing or rule[_OPTIONAL]):
                flag = Flag.ABSENT
            elif cell == ABSENT_MARK or np.isnan(cell):
                flag = Flag.GAP
                gaps += 1
                if not rule[_OPTIONAL]:
                    missed += rule[_RELIANCE]
                    unforeseen += 0.0 if rule[_EVIDENCE] else rule[_RELIANCE]
            elif cell == UNREADABLE_MARK:
                flag = Flag.UNREADABLE
            elif rule[_KIND] >= _CLOSED_LEVELS:
                if cell != OTHER_LEVEL_MARK:
                    value = cell
                elif rule[_KIND] == _OPEN_LEVELS:
                    value, flag = rule[_HIGH], Flag.RARE_LEVEL
                else:
                    flag = Flag.UNKNOWN_LEVEL
            elif rule[_KIND] == _DATE and as_of[row % len(as_of)] == UNDATED_MARK:
                flag = Flag.UNDATED
            else:
                if rule[_KIND] == _DATE:
                    cell = as_of[row % len(as_of)] - cell
                if np.isinf(cell):
                    flag = Flag.UNREADABLE
                elif cell < rule[_MINIMUM] or cell > rule[_MAXIMUM]:
                    flag = Flag.OUT_OF_LIMITS
                else:
                    value = min(max(cell, rule[_LOW]), rule[_HIGH])
                    flag = Flag.CLEAN if value == cell else Flag.CLAMPED
            values[row, column], flags[row, column] = value, flag.value
            worst = max(worst, flag.value)
        # Gaps that training knew are information, until they are most of the record.
        if unforeseen > 0.5 or (missed > 0.5 and 2 * gaps > width) or gaps == width:
            worst = Flag.CRUCIAL_GAP.value
            for column in range(width):
                if flags[row, column] == Flag.GAP.value:
                    flags[row, column] = worst
    return worst
