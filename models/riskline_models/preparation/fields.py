"""From a column, and what the recipe says of it, to a field of the schema."""

from typing import Any

import numpy as np
import polars as pl

from riskline_models.cells import gap_mark
from riskline_models.errors import RecipeError
from riskline_models.numeric import Floats, Integers
from riskline_models.preparation import names
from riskline_models.preparation.columns import Column
from riskline_models.preparation.levels import FEWEST_PER_LEVEL, is_yes_and_no, natural_order
from riskline_models.preparation.limits import date_limits, number_limits
from riskline_models.preparation.wording import listed
from riskline_models.recipe import FieldOverride
from riskline_models.schema import Field, FieldType
from riskline_models.spelling import NO_WORDS, YES_WORDS, level_codes, level_key

_MOST_LEVELS = 10_000
_MOST_CLOSED_LEVELS = 100
_MOST_GAP_WORDS = 1_000
_WELL_SEEN = 30
_MOST_DECIMALS = 30


def declared_type(override: FieldOverride) -> FieldType | None:
    """The type that an override states or implies."""
    if override.type:
        return override.type
    if override.levels or override.open is not None or override.scale == "nominal":
        return "level"
    return None


def infer_field(
    column: Column,
    override: FieldOverride,
    *,
    people: Integers | None,
    as_of: Floats,
    as_of_is_stated: bool,
) -> Field | None:
    """Return None for levels that are all too rare to use. `people` has a code for each row."""
    _check_override(column, override)
    inferred: dict[str, Any]
    if column.type == "level":
        inferred = _level_facts(column, override, people)
        if not inferred["levels"]:
            return None
    elif column.type == "date":
        known = _within(column.name, as_of - column.cells, override)
        is_past = as_of_is_stated or names.names_a_birth(column.name)
        inferred = _range_facts(column, known, date_limits(known, is_past=is_past))
        inferred["scale"] = "interval"
    else:
        known = _within(column.name, column.cells, override)
        inferred = _range_facts(column, known, number_limits(known))
        inferred["takes_yes_no"] = bool(((known == 0) | (known == 1)).all())
        inferred["percent_decimals"] = _percent_decimals(known) if override.unit == "%" else None
    inferred["optional"] = is_constant(column)
    stated = override.model_dump(exclude_none=True, exclude={"levels"})
    return Field(**{"name": column.name, "type": column.type} | inferred | stated)


def is_constant(column: Column) -> bool:
    return bool((column.cells == column.cells[0]).all())


def _check_override(column: Column, override: FieldOverride) -> None:
    misplaced = ("minimum", "maximum") if column.type == "level" else ("levels", "open")
    if any(getattr(override, option) is not None for option in misplaced):
        raise RecipeError(
            f"fields: {column.name!r} is read as a {column.type}, which takes no "
            f"{' or '.join(misplaced)}. Set its type, or drop these."
        )
    keys = [level_key(level) for level in override.levels or ()]
    if len(set(keys)) < len(keys):
        raise RecipeError(f"fields: two levels of {column.name!r} differ only in case or spacing.")


def _within(name: str, cells: Floats, override: FieldOverride) -> Floats:
    known = cells[~np.isnan(cells)]
    minimum = -np.inf if override.minimum is None else override.minimum
    maximum = np.inf if override.maximum is None else override.maximum
    inside = known[(known >= minimum) & (known <= maximum)]
    if 2 * len(inside) <= len(known):
        raise RecipeError(
            f"fields: most values of {name!r} lie outside its declared limits; they run from "
            f"{known.min():g} to {known.max():g}. Check the limits and the unit."
        )
    return inside


def _range_facts(
    column: Column, known: Floats, limits: tuple[float | None, float | None]
) -> dict[str, Any]:
    strays = column.stray_words.rename("word").value_counts(name="rows")
    words = strays.sort("rows", "word", descending=[True, False])["word"][:_MOST_GAP_WORDS]
    return {
        "scale": "ratio" if known.min() >= 0 else "interval",
        "minimum": limits[0],
        "maximum": limits[1],
        "low": float(known.min()),
        "high": float(known.max()),
        "typical": float(np.quantile(known, 0.5, method="lower")),
        "gap_marks": tuple(sorted(set(map(gap_mark, words)))),
    }


def _percent_decimals(known: Floats) -> int | None:
    """Return None where per cents below 1 are the rule, so that none is suspect."""
    sizes = np.abs(known[known != 0])
    if 2 * np.count_nonzero(sizes > 1) <= len(sizes):
        return None
    fitting = (n for n in range(_MOST_DECIMALS) if np.allclose(sizes, sizes.round(n), 1e-7, 0))
    return next(fitting, _MOST_DECIMALS)


def _level_facts(
    column: Column, override: FieldOverride, people: Integers | None
) -> dict[str, Any]:
    counts = dict(zip(column.levels, _people_per_level(column, people).tolist(), strict=True))
    if override.levels:
        return _declared_level_facts(column.name, override.levels, counts)
    by_count = sorted(counts, key=lambda level: -counts[level])
    facts: dict[str, Any] = {"scale": "nominal", "levels": column.levels, "typical": by_count[0]}
    fewest = counts[by_count[-1]]
    order = natural_order(column.levels)
    if override.scale == "ordinal":
        return facts | {"levels": order or _numeric_order(column)}
    if order and fewest >= FEWEST_PER_LEVEL and not override.open:
        return facts | {"scale": "ordinal", "levels": order}
    if is_yes_and_no(column.levels) or override.open is False:
        return facts
    if len(counts) == 1 and level_key(by_count[0]) in YES_WORDS and not is_constant(column):
        # A tick box: an empty cell is how this table says no.
        return facts | {"gap_words": tuple(sorted(NO_WORDS))}
    common = {level for level in by_count[:_MOST_LEVELS] if counts[level] >= FEWEST_PER_LEVEL}
    # Where the smallest level was barely seen, a smaller one may well have been missed.
    tails_off = fewest < _WELL_SEEN and 3 * fewest * len(counts) < sum(counts.values())
    is_open = tails_off or len(common) < len(counts) or names.names_a_postcode(column.name)
    return facts | {
        "levels": [level for level in column.levels if level in common],
        "open": is_open or not 1 < len(counts) <= _MOST_CLOSED_LEVELS,
    }


def _declared_level_facts(name: str, levels: list[str], counts: dict[str, int]) -> dict[str, Any]:
    codes = level_codes(levels)
    matched = {level: count for level, count in counts.items() if level_key(level) in codes}
    if not matched:
        raise RecipeError(
            f"fields: none of the declared levels of {name!r} is in the table, which has "
            f"{listed(list(counts))}."
        )
    commonest = max(matched, key=lambda level: matched[level])
    return {
        "scale": "ordinal" if natural_order(levels) == levels else "nominal",
        "levels": levels,
        "typical": levels[codes[level_key(commonest)]],
    }


def _numeric_order(column: Column) -> list[str]:
    if len(column.levels) <= 2:
        return list(column.levels)
    try:
        return sorted(column.levels, key=float)
    except ValueError:
        raise RecipeError(
            f"fields: {column.name!r} is ordinal, but the order of {listed(column.levels)} is not "
            "plain. List them in order as its levels."
        ) from None


def _people_per_level(column: Column, people: Integers | None) -> Integers:
    if people is None:
        return column.level_counts
    is_known, size = ~np.isnan(column.cells), len(column.levels)
    pairs = pl.Series(people[is_known] * size + column.cells[is_known].astype(np.int64)).unique()
    return np.bincount(pairs.to_numpy() % size, minlength=size)
