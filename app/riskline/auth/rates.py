"""Counting events against a number a minute, in one process."""

import math
import time

_MINUTE = 60.0
_MOST_NAMES = 10_000


class Rates:
    """A minute's allowance may be spent at once, and comes back evenly."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}

    def spend(self, name: str, per_minute: int) -> int:
        """Count one event and return 0, or else return the seconds to wait."""
        now = time.monotonic()
        owed = max(self._full_at.get(name, now) - now, 0.0) + _MINUTE / per_minute
        if owed > _MINUTE:
            return math.ceil(owed - _MINUTE)
        if len(self._full_at) >= _MOST_NAMES and name not in self._full_at:
            self._full_at.clear()
        self._full_at[name] = now + owed
        return 0
