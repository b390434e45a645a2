"""Columns that give the answer away.

Strength alone proves nothing, so each check looks for a pattern that only a column made from the
outcome, or filled in after it, would show.
"""

import math

import numpy as np

from riskline_models.numeric import Floats, Integers, Mask
from riskline_models.preparation.columns import Column

_FEWEST_PER_OUTCOME = 10
_MOST_LEVELS = 50
# Slips of data entry that a leak may have, as a share of the rarer outcome's rows.
_COPY_SLIPS = 0.05
_CUT_SLIPS = 0.01
_LOG_CHANCE = math.log(1e-6)


def find_leak(column: Column, y: Integers) -> str | None:
    """Return how the column gives the target away, or None."""
    is_filled = ~np.isnan(column.cells)
    if _is_one_outcome(is_filled, y):
        return "it is filled in for one outcome only"
    if _is_one_outcome(~is_filled, y, covering=0.5):
        return "it is empty for one outcome only"
    cells, outcomes = column.cells[is_filled], y[is_filled]
    rarer = min(outcomes.sum(), len(outcomes) - outcomes.sum())
    if rarer < _FEWEST_PER_OUTCOME:
        return None
    values, rows, events = _tally(cells, outcomes)
    mixed = np.minimum(events, rows - events).sum()
    if len(values) == 2:
        is_copy = mixed <= _COPY_SLIPS * rarer
        return "it is a copy or the complement of the target" if is_copy else None
    if column.type == "level":
        if len(values) <= min(_MOST_LEVELS, rarer / 2) and mixed <= _CUT_SLIPS * rarer:
            return "each of its levels goes with one outcome only"
    elif _fewest_errors_of_a_range(rows, events) <= _CUT_SLIPS * rarer:
        return "a cut on it reproduces the target"
    usual = values[rows.argmax()]
    is_placeholder = column.type == "level" or usual == 0
    is_set = is_filled & (column.cells != usual)
    if is_placeholder and _is_one_outcome(is_set, y, covering=0.5):
        return "it departs from its usual value for one outcome only"
    return None


def is_a_person(column: Column, y: Integers) -> bool:
    """Many levels, each with one outcome in all its rows, are people under whatever name."""
    if len(column.levels) <= _MOST_LEVELS:
        return False
    is_filled = ~np.isnan(column.cells)
    _, rows, events = _tally(column.cells[is_filled], y[is_filled])
    rate = events.sum() / rows.sum()
    by_chance = (1 - rate**rows - (1 - rate) ** rows).sum()
    is_mixed = (events > 0) & (events < rows)
    return bool(by_chance >= -_LOG_CHANCE and is_mixed.sum() <= _COPY_SLIPS * by_chance)


def _tally(cells: Floats, y: Integers) -> tuple[Floats, Integers, Integers]:
    """Return the distinct values in order, with their counts of rows and of events."""
    values, rows = np.unique(cells, return_counts=True)
    through = np.searchsorted(np.sort(cells[y == 1]), values, side="right")
    return values, rows, np.diff(through, prepend=0)


def _is_one_outcome(chosen: Mask, y: Integers, covering: float = 0.0) -> bool:
    """Whether these rows share an outcome beyond chance, and hold that share of its rows."""
    size = int(chosen.sum())
    if size in (0, len(y)):
        return False
    events, all_events = int(y[chosen].sum()), int(y.sum())
    for inside, total in ((events, all_events), (size - events, len(y) - all_events)):
        expected_others = size * (1 - total / len(y))
        is_pure = size - inside <= _CUT_SLIPS * expected_others
        log_chance = np.log((total - np.arange(min(inside, 100_000))) / len(y)).sum()
        if is_pure and inside >= covering * total and log_chance < _LOG_CHANCE:
            return True
    return False


def _fewest_errors_of_a_range(rows: Integers, events: Integers) -> int:
    """The errors of the best rule `one outcome between a and b, the other outside`."""
    errors = []
    for inside in (events, rows - events):
        gains = np.concatenate([[0], np.cumsum(2 * inside - rows)])
        errors.append(inside.sum() - (gains - np.minimum.accumulate(gains)).max())
    return int(min(errors))
