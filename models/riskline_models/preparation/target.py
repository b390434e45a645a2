"""The outcome column, and the checks on a recipe that need only a glance at the table."""

import difflib
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from riskline_models.encoding import read_distinct
from riskline_models.errors import RecipeError, TrainingError
from riskline_models.numeric import Floats
from riskline_models.preparation.columns import read_column
from riskline_models.preparation.wording import listed
from riskline_models.recipe import Recipe
from riskline_models.spelling import NO_WORDS, YES_WORDS, is_gap, level_key, name_key, read_number

_ONE_COLUMN = ("target", "id_column", "group_column", "time_column", "baseline_column", "as_of")
_MANY_COLUMNS = ("exclude", "include", "subgroups")
_PLAIN_EVENTS = YES_WORDS | {"positive", "pos"}
_UNKNOWN_OUTCOMES = frozenset({"unknown", "missing", "pending", "tbd"})
_DENIAL = re.compile(r"\s*no\s*[,:;(-]", re.IGNORECASE)


def resolve_recipe(frame: pl.DataFrame, recipe: Recipe) -> Recipe:
    """Spell the recipe's columns as the table does, and settle which outcome is the event."""
    columns = frame.columns
    resolved: dict[str, object] = {
        option: _find(name, option, columns)
        for option in _ONE_COLUMN
        if isinstance(name := getattr(recipe, option), str)
    }
    for option in _MANY_COLUMNS:
        resolved[option] = [_find(name, option, columns) for name in getattr(recipe, option)]
    resolved["fields"] = {_find(n, "fields", columns): spec for n, spec in recipe.fields.items()}
    recipe = recipe.model_copy(update=resolved)
    for option in _ONE_COLUMN[1:]:
        if getattr(recipe, option) == recipe.target:
            raise RecipeError(f"{recipe.target!r} is the target, so it cannot also be {option}.")
    barred = {recipe.target, recipe.id_column, recipe.baseline_column, *recipe.exclude}
    if clash := [name for name in recipe.include if name in barred]:
        raise RecipeError(
            f"include names {listed(clash)}, which the recipe also excludes or uses as its "
            "target, id_column or baseline_column."
        )
    return recipe.model_copy(update={"positive": _positive(frame[recipe.target], recipe.positive)})


def read_target(series: pl.Series, positive: object) -> Floats:
    """Return 1 for the event, 0 for any other outcome, and NaN where none is recorded."""
    event = _outcome_key(positive)

    def read(cell: object) -> float:
        key = _outcome_key(cell)
        is_unknown = key in _UNKNOWN_OUTCOMES or (is_gap(cell) and key not in kept)
        # Among yes and no, "Yse" or "lost to follow-up" is no evidence of a no.
        is_stray = is_yes_or_no and key not in ("yes", "no") and not _is_code_or_denial(cell)
        return 1.0 if key == event else np.nan if is_unknown or is_stray else 0.0

    # Beside one other outcome, as in "Stroke" or "None", the word is the absence of the event.
    keys = {_outcome_key(cell) for cell in series.drop_nulls().unique()}
    is_alone = all(key == event or is_gap(key) or key in _UNKNOWN_OUTCOMES for key in keys)
    kept = {"none"} if is_alone else set()
    is_yes_or_no = event == "yes" and "no" in keys
    return read_distinct(series, read)


def _is_code_or_denial(cell: object) -> bool:
    """A 2 may be a competing event, and "No, moved house" is a no."""
    return read_number(str(cell)) is not None or bool(_DENIAL.match(str(cell)))


def _outcome_key(cell: object) -> str:
    key = level_key(cell)
    return "yes" if key in YES_WORDS else "no" if key in NO_WORDS else key


def _find(name: str, option: str, columns: Sequence[str]) -> str:
    if name in columns:
        return name
    alike = [column for column in columns if name_key(column) == name_key(name)]
    if len(alike) == 1:
        return alike[0]
    close = alike or difflib.get_close_matches(name, columns, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed(columns)}."
    raise RecipeError(f"{option} names the column {name!r}, which the table lacks. {hint}")


def _positive(series: pl.Series, positive: str | bool | float | None) -> str | bool | float:
    levels = read_column(series, "level").levels
    outcomes = [
        level
        for level in levels
        if level_key(level) not in _UNKNOWN_OUTCOMES or level_key(level) == level_key(positive)
    ]
    target = f"The target {series.name!r}"
    if len(outcomes) < 2:
        held = f"only {outcomes[0]!r}" if outcomes else "no outcomes"
        raise TrainingError(
            f"{target} holds {held}; a model needs rows with the event and rows without it. "
            "An empty cell counts as an unknown outcome."
        )
    if len(outcomes) > 2 and (positive is None or len(outcomes) > 20):
        raise RecipeError(
            f"{target} has {len(outcomes):,} values ({listed(outcomes)}), and a risk model needs "
            "two. Make it a yes/no column or, if it has up to 20, set positive to the event."
        )
    if positive is None:
        plain = [level for level in outcomes if level_key(level) in _PLAIN_EVENTS]
        # Of 1 and 2, either may be the event.
        if len(plain) != 1 or "2" in map(level_key, outcomes):
            raise RecipeError(f"{target} holds {listed(outcomes)}: set positive to the event.")
        return plain[0]
    if _outcome_key(positive) not in map(_outcome_key, outcomes):
        raise RecipeError(f"{target} never holds {positive!r}; it holds {listed(outcomes)}.")
    return positive
