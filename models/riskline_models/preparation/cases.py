"""From a table and a recipe to checked, encoded cases."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from riskline_models.cells import Flag
from riskline_models.encoding import Encoded, Encoder
from riskline_models.errors import RecipeError, TrainingError
from riskline_models.numeric import Floats, Integers
from riskline_models.preparation import names
from riskline_models.preparation.columns import Column, is_filled, read_column
from riskline_models.preparation.dates import AsOf, as_of_column, choose_as_of, read_times
from riskline_models.preparation.fields import declared_type, infer_field, is_constant
from riskline_models.preparation.groups import first_rows, join, join_unless_chained, link_copies
from riskline_models.preparation.leaks import find_leak, is_a_person
from riskline_models.preparation.levels import FEWEST_PER_LEVEL
from riskline_models.preparation.target import read_target, resolve_recipe
from riskline_models.preparation.wording import counted, listed
from riskline_models.recipe import FieldOverride, Recipe
from riskline_models.schema import Field, Schema

FEWEST_EVENTS = 10
FEWEST_GROUPS = 5

_NO_OVERRIDE = FieldOverride()
_UNUSABLE = {
    "empty": "It is empty.",
    "identifier": "It is an identifier or a row counter, which says nothing about a new record.",
    "text": "It is free text.",
}


@dataclass(frozen=True)
class Cases:
    """The rows that have an outcome. Arrays and `frame` are aligned."""

    schema: Schema
    values: Floats
    """As `Encoded.values`: NaN is a gap."""
    y: Integers
    groups: Integers | None
    """Rows with one code stay on one side of every split."""
    times: Floats | None
    frame: pl.DataFrame
    rows: Integers
    """Positions in the table that was given."""
    recipe: Recipe
    as_of: date
    """What dates were measured from, where the schema's `as_of_column` does not say."""
    excluded: list[dict[str, str]]
    warnings: list[str]
    doubt: str | None
    """Why a model of these cases should wait for a person."""


def prepare(frame: pl.DataFrame, recipe: Recipe) -> Cases:
    """Infer the schema, apply the guards, and encode the rows as scoring would."""
    recipe = resolve_recipe(frame, recipe)
    outcomes = read_target(frame[recipe.target], recipe.positive)
    rows = np.flatnonzero(~np.isnan(outcomes))
    y, warnings = outcomes[rows].astype(np.int64), []
    if unknown := (np.flatnonzero(np.isnan(outcomes)) + 1).tolist():
        warnings.append(
            f"Left out {counted(len(unknown), 'row')} without a target: {listed(unknown)}."
        )
        frame = frame[rows]
    _require_events(y, None, FEWEST_EVENTS, "rows")
    warnings += pooled_outcomes(frame[recipe.target].filter(y == 0))

    columns = {s.name: _read(s, y, recipe) for s in frame if s.name != recipe.target}
    recipe = recipe.model_copy(update={"id_column": recipe.id_column or _find_id(columns, recipe)})
    dating = as_of_column(columns, recipe)
    inputs, reasons = _choose_inputs(columns, y, recipe, dating)
    stated = recipe.as_of if isinstance(recipe.as_of, date) else None
    as_of = choose_as_of(columns[dating] if dating else stated, inputs)

    people = _people(columns, recipe.id_column)
    fields = []
    for column in inputs:
        override = recipe.fields.get(column.name, _NO_OVERRIDE)
        is_stated = bool(dating or stated)
        if field := infer_field(
            column, override, people=people, as_of=as_of.days, as_of_is_stated=is_stated
        ):
            fields.append(field)
        else:
            reasons[column.name] = f"None of its values is shared by {FEWEST_PER_LEVEL} people."
    _require_inputs([columns[field.name] for field in fields], reasons)

    has_dates = any(field.type == "date" for field in fields)
    dating = dating if has_dates else None
    schema = Schema(fields=tuple(fields), id_column=recipe.id_column, as_of_column=dating)
    used = [frame[name] for name in dict.fromkeys([*schema.names, *filter(None, [dating])])]
    encoded = Encoder(schema).encode_frame(pl.DataFrame(used), as_of=as_of.day)
    for position, field in enumerate(fields):
        warnings += _field_warnings(field, columns[field.name], encoded, position, rows)
    if has_dates and as_of.column and (undated := int(np.isnan(as_of.column.cells).sum())):
        warnings.append(
            f"{dating!r} is empty in {counted(undated, 'row')}, whose dates were measured from its "
            f"latest, {as_of.day}. Fill these in if they describe another time."
        )
    if has_dates and recipe.as_of is None:
        warnings.append(_assumed_as_of(as_of))
    groups = _group(frame, encoded.values, y, recipe, people, warnings)
    return Cases(
        schema=schema,
        values=encoded.values,
        y=y,
        groups=groups,
        times=read_times(columns[recipe.time_column]) if recipe.time_column else None,
        frame=frame,
        rows=rows,
        recipe=recipe,
        as_of=as_of.day,
        excluded=[{"column": name, "reason": reasons[name]} for name in columns if name in reasons],
        warnings=warnings,
        doubt=as_of.doubt if has_dates else None,
    )


def pooled_outcomes(others: pl.Series) -> list[str]:
    """Warn where the target's values that are not the event are of several kinds."""
    column = read_column(others, "level")
    if len(column.levels) < 2:
        return []
    return [f"The outcomes {listed(_quotable(column))} all count as no event."]


def _read(series: pl.Series, y: Integers, recipe: Recipe) -> Column:
    declared = declared_type(recipe.fields.get(series.name, _NO_OVERRIDE))
    column = read_column(series, declared)
    if declared and column.type == "empty" and is_filled(series).any():
        raise RecipeError(f"fields: {series.name!r} holds no {declared}. Check its type.")
    if series.name in recipe.include and column.type in ("identifier", "text"):
        return read_column(series, "number" if series.dtype.is_numeric() else "level")
    if not declared and series.name not in recipe.include and is_a_person(column, y):
        return Column("identifier", series)
    return column


def _find_id(columns: Mapping[str, Column], recipe: Recipe) -> str | None:
    """Prefer the id of the person, which outcomes are reported by. A bare counter is no id."""
    candidates = [
        name
        for name, column in columns.items()
        if column.type == "identifier"
        and name not in recipe.exclude
        and (names.names_an_id(name) or column.series.dtype == pl.String)
    ]

    def rank(name: str) -> tuple[bool, bool, int]:
        return names.names_a_person(name), names.names_an_id(name), columns[name].series.n_unique()

    return max(candidates, key=rank, default=None)


def _people(columns: Mapping[str, Column], id_column: str | None) -> Integers | None:
    """Group the rows by the id column, and by any other id that repeats."""
    people = join(None, first_rows(columns[id_column].series)) if id_column else None
    for name, column in columns.items():
        if name != id_column and column.type == "identifier":
            people = join_unless_chained(people, first_rows(column.series))
    return people


def _choose_inputs(
    columns: Mapping[str, Column], y: Integers, recipe: Recipe, dating: str | None
) -> tuple[list[Column], dict[str, str]]:
    """Return the columns that the model may use, and why each of the others is left out."""
    roles: dict[str | None, str] = {
        dating: "Dates are measured from it.",
        recipe.time_column: "It is the time_column, which orders the rows for evaluation.",
        recipe.group_column: "It is the group_column, which keeps rows together in splits.",
        recipe.baseline_column: "It is the baseline_column, which the model is compared with.",
    }
    roles.update(dict.fromkeys(recipe.exclude, "The recipe excludes it."))
    inputs, reasons = [], {}
    originals: dict[bytes, str] = {}
    for name, column in columns.items():
        if name == recipe.id_column:
            continue
        reason = None if name in recipe.include else roles.get(name)
        reason = reason or _UNUSABLE.get(column.type)
        if not reason and name not in recipe.include:
            reason = _guard(column, y, originals)
        if reason:
            reasons[name] = reason
        else:
            inputs.append(column)
    return inputs, reasons


def _guard(column: Column, y: Integers, originals: dict[bytes, str]) -> str | None:
    if is_constant(column):
        return "It holds one date throughout." if column.type == "date" else None
    if leak := find_leak(column, y):
        return (
            f"It gives the answer away: {leak}. If it is truly known at the time of prediction, "
            "name it in include."
        )
    digest = hashlib.sha256(np.nan_to_num(column.cells, nan=np.inf).tobytes())
    digest.update(repr((column.type, len(column.levels))).encode())
    original = originals.setdefault(digest.digest(), column.name)
    return None if original == column.name else f"It repeats the column {original!r}."


def _require_inputs(inputs: list[Column], reasons: Mapping[str, str]) -> None:
    if all(map(is_constant, inputs)):
        reasons = {**reasons, **{column.name: "It never varies." for column in inputs}}
        account = "".join(f" {name!r}: {reason}" for name, reason in list(reasons.items())[:10])
        raise TrainingError(
            "No column is left to predict from. Add columns of numbers, dates or levels that "
            f"rows share.{account}"
        )


def _require_events(y: Integers, groups: Integers | None, needed: int, unit: str) -> None:
    for outcome, having in ((1, "with"), (0, "without")):
        chosen = y == outcome
        count = chosen.sum() if groups is None else np.count_nonzero(np.bincount(groups[chosen]))
        if count < needed:
            raise TrainingError(
                f"Too few events for an estimate: {unit} {having} the event number {count}, and "
                f"at least {needed} are needed. Add {needed - count} or more."
            )


def _group(
    frame: pl.DataFrame,
    values: Floats,
    y: Integers,
    recipe: Recipe,
    people: Integers | None,
    warnings: list[str],
) -> Integers | None:
    copies = link_copies(values, y)
    groups = join(None, copies) if people is None else join_unless_chained(people, copies)
    if groups is not None:
        _require_events(y, groups, FEWEST_EVENTS, "different people")
        warnings.append(
            "An earlier row's id, or all its fields, came again in "
            f"{counted(len(y) - int(groups.max()) - 1, 'row')}. Such rows stay on one side of "
            "every split."
        )
    if recipe.group_column is None:
        return groups
    groups = join_unless_chained(join(people, first_rows(frame[recipe.group_column])), copies)
    _require_events(y, groups, FEWEST_GROUPS, f"separate groups of {recipe.group_column!r}")
    return groups


def _quotable(column: Column) -> list[str]:
    """A rare value that is longer than a slip of yes or no may be a note about someone."""
    counts = zip(column.levels, column.level_counts, strict=True)
    return [
        level if count >= FEWEST_PER_LEVEL or len(level) <= len("yes") else "(a rare value)"
        for level, count in counts
    ]


def _field_warnings(
    field: Field, column: Column, encoded: Encoded, position: int, rows: Integers
) -> Iterator[str]:
    def where(chosen: Integers) -> str:
        return f"{counted(len(chosen), 'row')} ({listed((rows[chosen] + 1).tolist())})"

    if is_constant(column):
        yield f"{field.name!r} never varies, so the model learns nothing from it; it is optional."
    if field.type == "date":
        days_ago = encoded.values[:, position]
        if 0 < (days_ago < 0).sum() < (days_ago >= 0).sum():
            yield (
                f"{field.name!r} is later than as_of in {where(np.flatnonzero(days_ago < 0))}. "
                "Unless it is a planned date, it was not known then: check as_of."
            )
    if column.stray_rows.size:  # The words stay out of the report: they may be about someone.
        yield (
            f"{field.name!r} holds {field.type}s, but words in {where(column.stray_rows)}. "
            "These cells count as empty."
        )
    flags = encoded.flags[:, position]
    ruled_out = np.flatnonzero((flags == Flag.OUT_OF_LIMITS) | (flags == Flag.UNKNOWN_LEVEL))
    if ruled_out.size:
        yield (
            f"{field.name!r} is outside its declared limits or levels in {where(ruled_out)}. "
            "These cells count as empty."
        )


def _assumed_as_of(as_of: AsOf) -> str:
    origin = f"the column {as_of.column.name!r}" if as_of.column else as_of.day.isoformat()
    return (
        f"The recipe gives no as_of, so dates were measured from {origin}. If the rows describe "
        "another time, set as_of and train again."
    )
