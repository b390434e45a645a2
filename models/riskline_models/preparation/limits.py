"""How far beyond its training range a number could honestly lie.

Between the range and these limits a number is clamped, with a warning; past them it is refused.
They are wide, since they are meant to catch wrong units and signs and not unusual people.
"""

import math

import numpy as np

from riskline_models.numeric import Floats

Limits = tuple[float | None, float | None]

_FEWEST_IN_A_TAIL = 20
_ROWS_THAT_SHOW_A_FLOOR = 1_000
_LIFETIME_DAYS = 36_525


def number_limits(known: Floats) -> Limits:
    """Return the least and the greatest value that the column's shape allows."""
    low, high = float(known.min()), float(known.max())
    if low == high:
        return None, None
    bottom, top = np.quantile(known, [0.01, 0.99]).tolist()
    is_small_count = low <= 3 and bool((known == np.floor(known)).all())
    if low > 0 and top < 5 * bottom and not is_small_count:
        minimum, maximum = _ratio_limits(known, bottom, top)
    elif bottom >= 0 and -low <= high / 10:
        minimum, maximum = _floor(low, high, len(known)), _reach(known[known > 0])
    else:
        centre = float(np.median(known))
        distances = np.abs(known - centre)
        reach = _reach(distances[distances > 0])
        minimum, maximum = centre - reach, centre + reach
    return _round_out(minimum, -1), _round_out(maximum, 1)


def date_limits(days_ago: Floats, *, is_past: bool) -> Limits:
    """Dates age without end, so only a mistyped century is ruled out, or a future for the past."""
    low, high = float(days_ago.min()), float(days_ago.max())
    # Today is a day later in some time zones than it is here.
    minimum = -1.0 if is_past and low >= 0 else min(low, 0) - _LIFETIME_DAYS
    return minimum, max(high, 0) + _LIFETIME_DAYS


def _ratio_limits(known: Floats, bottom: float, top: float) -> tuple[float, float]:
    """Sizes such as height keep well clear of zero, and vary by factors."""
    doubt = 1 + 20 / len(known)
    spread, middle = top / bottom, float(np.median(known))
    minimum = min(bottom / max(2, spread), known.min() * 0.8) / doubt
    if top - middle < 1.5 * (middle - bottom):
        # Without a lean to the right, the lower tail goes on by steps and may reach zero.
        minimum = min(minimum, max(0.0, bottom - 1.5 * (middle - bottom)))
    # A long upper tail, as of glucose, shows in how far the largest value is from the median.
    skew = known.max() / middle
    maximum = max(top * max(2, spread**1.5), known.max() * max(1.25, skew)) * doubt
    return minimum, maximum


def _floor(low: float, high: float, rows: int) -> float:
    """Zero, less room for refunds and clock errors, which more rows would have shown."""
    if low > high / 10:
        return 0.0
    slack = high / 20 if high > 20 and rows < _ROWS_THAT_SHOW_A_FLOOR else 0
    return min(10 * low, 0) - slack


def _reach(sizes: Floats) -> float:
    """The longer a tail is against its typical size, the further it may go on."""
    if len(sizes) < _FEWEST_IN_A_TAIL:
        return math.inf
    largest = float(sizes.max())
    length = min(largest / float(np.median(sizes)), 1e6)
    return largest * max(10, 4 * length**2) * (1 + 100 / len(sizes))


def _round_out(limit: float, direction: int) -> float | None:
    """Round away from the data, to two digits that read well in a message."""
    if not math.isfinite(limit):
        return None
    if limit == 0:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(abs(limit))) - 1)
    return float(f"{direction * math.ceil(direction * limit / step) * step:.3g}")
