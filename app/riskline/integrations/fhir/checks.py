"""Whether a mapping gives a version the inputs that it was trained on."""

import math
from collections.abc import Iterator
from typing import Any

from riskline.integrations.fhir.mapping import (
    FromAge,
    FromBirthDate,
    FromCondition,
    FromFormula,
    FromSex,
    Input,
    Mapping,
    Measured,
    Numeric,
    Source,
)
from riskline.integrations.fhir.units import plain, unit_named
from riskline_models.cells import OTHER_LEVEL_MARK, Flag, describe, reader_for
from riskline_models.encoding import Finding
from riskline_models.schema import Field, Schema
from riskline_models.spelling import read_number

_LARGEST_SHIFT = 1.5  # Pounds for kilograms, the nearest common mix-up, is 2.2.


def scales_of(schema: Schema) -> dict[str, Any]:
    """Note what is known of each number's unit, to see later whether it has changed."""
    return {one.name: [one.unit, one.typical] for one in schema.fields if one.type == "number"}


def misfits(mapping: Mapping, schema: Schema, scales: dict[str, Any]) -> list[Finding]:
    """List what is wrong, given the `scales_of` the version that the mapping was written for."""
    found = [
        Finding(name, f"{name} is not a field; the fields are {', '.join(schema.names[:50])}")
        for name in mapping.fields
        if name not in schema.names
    ]
    for field in schema.fields:
        sources = mapping.fields.get(field.name, [])
        faults = [fault for one in sources for fault in _faults(one, field, scales.get(field.name))]
        if not sources and not field.optional:
            faults.append("has no source; map it, or train with it optional")
        found += [Finding(field.name, f"{field.name} {fault}") for fault in dict.fromkeys(faults)]
    return found


def _faults(source: Source, field: Field, scale: list[Any] | None) -> Iterator[str]:
    if isinstance(source, FromBirthDate) != (field.type == "date"):
        yield f"is a {field.type}, which {source.kind} does not give"
        return
    fixed = _fixed_values(source)
    for value in fixed:
        cell = reader_for(field)(value)
        if not math.isfinite(cell) or (field.type == "level" and cell == OTHER_LEVEL_MARK):
            yield f'{describe(field, Flag.UNREADABLE)}, not "{value}"'
    if not isinstance(source, Measured | FromAge | FromFormula) or source.bands:
        return
    unit = "a" if isinstance(source, FromAge) else plain(source.unit)
    if field.type == "number" and (unit or not fixed):
        yield from _unit_faults(unit, field, scale)
    elif (unit or isinstance(source, FromFormula)) and None in map(read_number, field.levels):
        yield "takes levels, so a number needs bands"


def _fixed_values(source: Source) -> list[Input]:
    if isinstance(source, FromSex):
        return [source.female, source.male]
    values: list[Input] = [*(source.bands or ())] if isinstance(source, Numeric) else []
    if isinstance(source, Measured | FromCondition):
        values += [coded.value for coded in source.values]
    if isinstance(source, FromCondition) and source.otherwise is not None:
        values.append(source.otherwise)
    return values


def _unit_faults(unit: str, field: Field, scale: list[Any] | None) -> Iterator[str]:
    if declared := unit_named(field.unit):
        if declared != unit:
            yield f'is in {field.unit} ("{declared}"), but its source gives {unit or "no unit"}'
    elif scale and scale[0] and scale[0] != field.unit:
        yield f"was in {scale[0]} when it was mapped, and is now in {field.unit or 'no unit'}"
    elif scale and unit and not unit.startswith("/"):  # The usual count may well double.
        then, now = scale[1], field.typical
        if then and isinstance(now, float) and not 1 / _LARGEST_SHIFT < now / then < _LARGEST_SHIFT:
            yield f"was usually {then:g} when it was mapped and is now {now:g}, as in another unit"
