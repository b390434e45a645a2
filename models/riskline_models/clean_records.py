"""A type into which msgspec decodes cleanly spelt JSON records, straight to numbers.

It holds no rule of its own. It takes only the schema's exact names, plain numbers, nulls, and usual
spellings of levels, read in advance by the ordinary reader. Whatever else comes goes the usual way.
"""

import enum
import re
import struct
from collections.abc import Sequence
from functools import cache, reduce
from itertools import starmap
from operator import or_
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from riskline_models.cells import ABSENT_MARK, LARGEST, reader_for
from riskline_models.numeric import Floats
from riskline_models.schema import Field, Schema
from riskline_models.spelling import NO_WORDS, YES_WORDS

_MOST_LEVELS = 500
"""Enumerations are slow to build."""
_NOT_IN_A_STRUCT_KEY = re.compile(r'["\\\x00-\x1f]')
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")
_Number = Annotated[float, msgspec.Meta(gt=-LARGEST, lt=LARGEST)]


class CleanRecord(msgspec.Struct, gc=False):
    """The identifier, and then a cell for each field."""

    id: str | int | None


class _Code(float, enum.Enum):
    """Is a level's code, and is looked up by the level's text."""

    def __new__(cls, level: str | int, code: float) -> "_Code":
        member = float.__new__(cls, code)
        member._value_ = level
        return member


def clean_record_types(schema: Schema) -> list[type[CleanRecord]]:
    """Return the types to try; none for a schema whose records always need reading.

    Other keys are passed over only in a whole record, where none can stand for a missing name.
    """
    keys = [*dict.fromkeys([schema.id_column or "id", "id"]), *schema.names]
    if (
        schema.has_dates
        or any(field.percent_decimals is not None for field in schema.fields)
        or schema.as_of_column
        or sum(schema.code_counts) > _MOST_LEVELS
        or any(map(_NOT_IN_A_STRUCT_KEY.search, keys))
        or len(set(keys)) < len(keys)
    ):
        return []
    whole = [("id", str | int | None)]
    whole += [(f"cell_{n}", _cell_type(field)) for n, field in enumerate(schema.fields)]
    partial = [(name, kind, None if name == "id" else ABSENT_MARK) for name, kind in whole]

    def create(fields: list[Any], id_key: str) -> Any:
        names = dict(zip(dict(whole), [id_key, *schema.names], strict=True))
        options = {"rename": names, "forbid_unknown_fields": fields is partial}
        return msgspec.defstruct("Record", fields, bases=(CleanRecord,), **options)  # type: ignore[arg-type]

    return [create(partial, "id"), create(whole, keys[0])]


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


def cells_of(records: Sequence[CleanRecord]) -> tuple[Floats, list[Any]]:
    """Return the matrix of cells, and the identifiers."""
    width = len(records[0].__struct_fields__)
    try:
        packed = b"".join(starmap(_row_format(width).pack, map(astuple, records)))
        given = np.frombuffer(packed).reshape(-1, width)[:, 1:].copy()
    except struct.error:  # A null, which NumPy reads as NaN at a third of the speed.
        given = np.array([astuple(record)[1:] for record in records], np.float64)
    return given, [record.id for record in records]


@cache
def _row_format(width: int) -> struct.Struct:
    """The identifier, taken for a truth value, fills the first column."""
    return struct.Struct(f"?7x{width - 1}d")
