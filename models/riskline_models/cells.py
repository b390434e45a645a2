"""How one value becomes one number, and what can be wrong with it."""

import hashlib
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from riskline_models.schema import AS_OF, Field
from riskline_models.spelling import (
    NO_WORDS,
    YES_WORDS,
    is_gap,
    level_codes,
    level_key,
    read_day,
    read_number,
)

# What cannot be read still becomes a number, far outside any data, so a batch is one matrix.
LARGEST = 1e100
ABSENT_MARK = -1e300
UNREADABLE_MARK = math.inf
OTHER_LEVEL_MARK = -1.0
UNDATED_MARK = -math.inf
"""In place of the day that dates are measured from, where a record fails to give it."""

_REMEMBERED_SPELLINGS = 2_000
_EQUAL_AS_KEYS = ((1, True), (0, -0.0, False))
"""A dictionary takes these for one another, though they may spell different levels."""
_LISTED_LEVELS = 30
_SPELT_NUMBERS = (str, float, Decimal, np.number)


class Flag(IntEnum):
    """The state of a cell. From `ABSENT` on, its record is refused."""

    CLEAN = 0
    GAP = 1
    CLAMPED = 2
    RARE_LEVEL = 3
    ABSENT = 4
    UNREADABLE = 5
    UNKNOWN_LEVEL = 6
    OUT_OF_LIMITS = 7
    CRUCIAL_GAP = 8
    UNDATED = 9


class _Absent:
    """Stands in for the value of a key that a record lacks."""


ABSENT = _Absent()


def gap_mark(word: object) -> int:
    """Recognise a stray word without keeping it, since it may be a note about someone.

    So many texts share each of these 24-bit marks that trying all phone numbers finds nobody's.
    """
    return int.from_bytes(hashlib.sha256(level_key(word).encode(errors="replace")).digest()[:3])


def reader_for(field: Field) -> Callable[[Any], float]:
    words = dict.fromkeys(field.gap_words, math.nan)
    if field.type == "level":
        return _LevelReader(words | level_codes(field.levels)).__getitem__
    if field.takes_yes_no:
        words |= dict.fromkeys(YES_WORDS, 1.0) | dict.fromkeys(NO_WORDS, 0.0)
    read: Callable[[Any], float] = read_date_cell if field.type == "date" else _read_number_cell
    if field.is_percent:
        read = partial(_read_percent_cell, field)
    marks = frozenset(field.gap_marks)
    if not (words or marks):
        return read

    def read_with_words(value: Any) -> float:
        if (cell := read(value)) != UNREADABLE_MARK:
            return cell
        return words.get(level_key(value), math.nan if gap_mark(value) in marks else cell)

    return read_with_words


def _unread(value: object) -> float:
    if value is ABSENT:
        return ABSENT_MARK
    return math.nan if is_gap(value) else UNREADABLE_MARK


def _read_number_cell(value: Any) -> float:
    if (type(value) is float or type(value) is int) and -LARGEST < value < LARGEST:
        return value
    number = read_number(str(value)) if isinstance(value, _SPELT_NUMBERS) else None
    return number if number is not None and abs(number) < LARGEST else _unread(value)


def _read_percent_cell(field: Field, value: Any) -> float:
    if isinstance(value, str) and (text := value.strip()).endswith("%"):
        return _read_number_cell(text[:-1])
    cell = _read_number_cell(value)
    return UNREADABLE_MARK if _may_be_a_fraction(field, cell) else cell


def _may_be_a_fraction(field: Field, cell: float) -> bool:
    """Training saw no per cent like this one, and a hundred times it would be allowed."""
    if field.percent_decimals is None or not 0 < abs(cell) < 1:
        return False
    is_as_coarse = math.isclose(cell, round(cell, field.percent_decimals), rel_tol=1e-6)
    is_familiar = is_as_coarse and _is_within(cell, field.low, field.high)
    return not is_familiar and _is_within(100 * cell, field.minimum, field.maximum)


def _is_within(number: float, low: float | None, high: float | None) -> bool:
    return (low is None or low <= number) and (high is None or number <= high)


def read_date_cell(value: object) -> float:
    day = read_day(value)
    return _unread(value) if day is None else day


class _LevelReader(dict[Any, float]):
    """Codes by spelling: a dictionary, so that a spelling seen before costs one look-up."""

    def __init__(self, codes: Mapping[str, float]) -> None:
        self._codes = {"-0": codes["0"], **codes} if "0" in codes else codes
        self._never_remembered = [
            equal[0]
            for equal in _EQUAL_AS_KEYS
            if len({self._codes.get(level_key(value)) for value in equal}) > 1
        ]

    def __missing__(self, value: object) -> float:
        if value is None or value is ABSENT:
            return _unread(value)
        code = self._codes.get(level_key(value))
        if code is None:
            return math.nan if is_gap(value) else OTHER_LEVEL_MARK
        if value not in self._never_remembered and len(self) < _REMEMBERED_SPELLINGS:
            self[value] = code
        return code


def describe(field: Field, flag: Flag, as_of_name: str = AS_OF) -> str:
    """State the rule behind a flag. The value is left out: messages travel further than records."""
    match flag:
        case Flag.GAP if field.gap_is_evidence:
            return "is empty; scored as the training rows that lacked it"
        case Flag.GAP:
            return "is empty; estimated from the other fields"
        case Flag.CLAMPED:
            span = _span(field, field.low, field.high)
            return f"is outside the training range ({span}); scored as the nearest end of it"
        case Flag.RARE_LEVEL:
            return "is a new or rare level; scored as rare levels are"
        case Flag.ABSENT:
            return 'is missing; send it, send null, or set "allow_missing": true'
        case Flag.UNREADABLE if field.type == "date":
            return "must be a date such as 2025-12-31, as must the date that it is measured from"
        case Flag.UNDATED:
            return (
                f"is measured from {as_of_name}, which is empty; fill that in, or give the option "
                "as_of"
            )
        case Flag.UNREADABLE if field.percent_decimals is not None:
            return (
                f"must be a number of per cent ({_span(field, field.minimum, field.maximum)}); "
                'below 1, write it with its sign, as "0.12%", since a bare 0.12 may mean 12%'
            )
        case Flag.UNREADABLE if field.type == "number":
            return f"must be a number ({_span(field, field.minimum, field.maximum)})"
        case Flag.UNREADABLE | Flag.UNKNOWN_LEVEL:
            shown = ", ".join(f'"{level}"' for level in field.levels[:_LISTED_LEVELS])
            more = len(field.levels) - _LISTED_LEVELS
            return f"must be one of {shown}" + (f" and {more} more" if more > 0 else "")
        case Flag.OUT_OF_LIMITS:
            return f"must be {_span(field, field.minimum, field.maximum)}; check its unit"
        case _:
            return "is empty, and the empty fields are most of what the model relies on"


def _span(field: Field, low: float | None, high: float | None) -> str:
    unit = "days ago" if field.type == "date" else field.unit
    if low is None:
        span = "finite" if high is None else f"at most {high:.10g}"
    else:
        span = f"at least {low:.10g}" if high is None else f"between {low:.10g} and {high:.10g}"
    return f"{span} {unit}".rstrip()
