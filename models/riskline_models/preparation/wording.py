"""Phrases that the messages about a table share."""

from collections.abc import Sequence

_LISTED = 10


def listed(items: Sequence[object]) -> str:
    """Join the first few items, and count the rest."""
    shown = [repr(item) for item in items[:_LISTED]]
    more = len(items) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
