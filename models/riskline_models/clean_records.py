"""A type into which msgspec decodes cleanly spelt JSON records, straight to numbers.

It holds no rule of its own. It takes only the schema's exact names, plain numbers, nulls, and usual
spellings of levels, read in advance by the ordinary reader. A field with too many spellings for
that, such as a date, keeps its value for that reader. Whatever else comes goes the usual way.
"""

import enum
import re
import struct
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import starmap
from operator import attrgetter, or_
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from msgspec.structs import astuple

from riskline_models.cells import ABSENT, ABSENT_MARK, LARGEST, reader_for
from riskline_models.numeric import Floats
from riskline_models.schema import Field, Schema
from riskline_models.spelling import NO_WORDS, YES_WORDS, name_key

_MOST_LEVELS = 500
"""Enumerations are slow to build."""
_NOT_IN_A_STRUCT_KEY = re.compile(r'["\\\x00-\x1f]')
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")
_Number = Annotated[float, msgspec.Meta(gt=-LARGEST, lt=LARGEST)]
_Unread = str | int | float | bool | None


class CleanRecord(msgspec.Struct, gc=False):
    """The identifier, the values that are still to be read, and then the other fields' cells."""

    unread_columns: ClassVar[list[int]]
    cell_columns: ClassVar[list[int]]
    id: str | int | None


class _Code(float, enum.Enum):
    """Is a level's code, and is looked up by the level's text."""

    def __new__(cls, level: str | int, code: float) -> "_Code":
        member = float.__new__(cls, code)
        member._value_ = level
        return member


def create_record_types(schema: Schema, id_keys: list[str]) -> list[type[CleanRecord]]:
    """Return the types to try; none for a schema whose names clash or cannot be a struct's.

    Other keys are passed over only in a whole record, where none can stand for a missing name,
    and only without dates, where none can say what they are measured from.
    """
    keys = [*id_keys, *schema.names]
    if any(map(_NOT_IN_A_STRUCT_KEY.search, keys)) or len(set(keys)) < len(keys):
        return []
    if {*map(name_key, keys)} & {*map(name_key, schema.as_of_names)}:
        return []
    fields = dict(enumerate(schema.fields))
    is_few = sum(len(field.levels) for field in schema.fields if not field.open) <= _MOST_LEVELS
    cells = [column for column, field in fields.items() if _is_plain(field, is_few)]
    unread = sorted(fields.keys() - cells)
    partial: list[Any] = [("id", str | int | None, None)]
    partial += [(_attribute(column), _Unread, ABSENT) for column in unread]
    partial += [(_attribute(column), _cell_type(fields[column]), ABSENT_MARK) for column in cells]

    def create(layout: list[Any], id_key: str) -> Any:
        return msgspec.defstruct(
            "Record",
            layout,
            bases=(CleanRecord,),
            namespace={"unread_columns": unread, "cell_columns": cells},
            rename={"id": id_key} | {_attribute(n): field.name for n, field in fields.items()},
            forbid_unknown_fields=layout is partial,
        )

    if schema.as_of_names:
        return [create(partial, id_key) for id_key in id_keys]
    return [create(partial, id_keys[-1]), create([one[:2] for one in partial], id_keys[0])]


def _attribute(column: int) -> str:
    return f"cell_{column}"


def _is_plain(field: Field, has_few_levels: bool) -> bool:
    if field.gap_words or field.gap_marks:
        return False
    if field.type == "number":
        return field.percent_decimals is None
    return field.type == "level" and has_few_levels and not field.open


def _cell_type(field: Field) -> Any:
    if field.type == "number":
        return _Number | None
    read, choices = reader_for(field), [type(None)]
    whole = [int(level) for level in field.levels if _WHOLE_NUMBER.fullmatch(level)]
    usual = (*field.levels, *YES_WORDS, *NO_WORDS)
    texts = {case(text) for text in usual for case in (str, str.lower, str.upper, str.title)}
    known = sorted(text for text in texts if 0 <= read(text) < len(field.levels))
    kinds: list[Sequence[str | int]] = [known, whole]
    for spellings in filter(None, kinds):
        members = {f"level_{n}": (level, read(level)) for n, level in enumerate(spellings)}
        choices.append(_Code("Level", members))  # type: ignore[arg-type]
    return reduce(or_, choices)


def cells_of(
    records: Sequence[CleanRecord], readers: Sequence[Callable[[Any], float]]
) -> tuple[Floats, list[Any]]:
    """Return the matrix of cells, and the identifiers."""
    unread, plain = records[0].unread_columns, records[0].cell_columns
    others = 1 + len(unread)
    try:
        packed = b"".join(starmap(_row_format(others, len(plain)).pack, map(astuple, records)))
        cells = np.frombuffer(packed).reshape(len(records), -1)[:, others:].copy()
    except struct.error:  # A null, which NumPy reads as NaN at a third of the speed.
        cells = np.array([astuple(record)[others:] for record in records], np.float64)
    given = np.empty((len(records), len(readers))) if unread else cells
    if unread:
        given[:, plain] = cells
    for column in unread:
        values = map(attrgetter(_attribute(column)), records)
        given[:, column] = np.fromiter(map(readers[column], values), np.float64, len(records))
    return given, [record.id for record in records]


def unread_value(record: CleanRecord, column: int) -> Any:
    return getattr(record, _attribute(column))


@cache
def _row_format(others: int, cells: int) -> struct.Struct:
    """The values that are no cells, taken for truth values, fill the first columns."""
    return struct.Struct(f"{'?7x' * others}{cells}d")
