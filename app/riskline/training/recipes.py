"""Completing a partial recipe from the version before it."""

from datetime import date
from typing import Any

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.errors import InvalidError
from riskline.registry.tables import Version
from riskline.registry.versions import get_champion
from riskline_models.recipe import FieldOverride, Recipe
from riskline_models.schema import AS_OF, Schema
from riskline_models.spelling import name_key

_OF_THE_METHOD = ("variant", "params", "imputation")
_OF_THE_TARGET = ("positive", "outcome", "prevalence")
_ROLES = ("id_column", "group_column", "time_column", "baseline_column", "as_of")
_LISTS = ("exclude", "include", "subgroups")
_FROM_A_STARTER = ("method", "target", "id_column", "fields")
# A starter's limits and levels describe its own population; what a field means carries over.
_FROM_A_STARTERS_FIELD = ("description", "unit", "optional")


def predecessor(session: Session, name: str) -> Version | None:
    """Return the champion or, while there is none, the latest version."""
    latest = select(Version).where(Version.model == name).order_by(Version.number.desc()).limit(1)
    return get_champion(session, name) or session.scalar(latest)


def complete_recipe(given: dict[str, Any], before: Version | None, columns: list[str]) -> Recipe:
    inherited = _inheritable(before, {name_key(name) for name in columns}) if before else {}
    for name, dependants in (("method", _OF_THE_METHOD), ("variant", ("params", "imputation"))):
        if name in given and given[name] != inherited.get(name):
            inherited = _without(inherited, dependants)
    if "target" in given and name_key(given["target"]) != name_key(inherited.get("target", "")):
        inherited = _without(inherited, _OF_THE_TARGET)
    recipe = inherited | given
    if not recipe.get("target"):
        raise InvalidError('Name the column to predict as "target".')
    try:
        return Recipe.model_validate(recipe)
    except ValidationError as error:
        names = ", ".join(sorted({str(fault["loc"][0]) for fault in error.errors()}))
        raise InvalidError(
            f"The earlier recipe cannot be reused; state these anew: {names}."
        ) from error


def recipe_for_log(given: dict[str, Any], before: Version) -> Recipe:
    """Keep what the earlier recipe says of columns that are not logged, for the next file."""
    earlier, schema = before.recipe, Schema.model_validate(before.schema)
    logged = [*schema.names, schema.id_column or "id", schema.as_of_column or AS_OF]
    columns = [*logged, str(earlier.get("target")), *_named(earlier)]
    known = set(map(name_key, columns))
    if unknown := [name for name in _named(given) if name_key(name) not in known]:
        raise InvalidError(f"The log holds only the model's fields, and not {unknown[0]!r}.")
    recipe = complete_recipe(given, before, columns)
    if recipe.positive is None:
        recipe.positive = earlier.get("positive")
    return recipe


def adapt_to_log(
    recipe: Recipe, schema: Schema, columns: list[str], *, is_log_alone: bool
) -> Recipe:
    """Drop what the log has no column for, and keep each field as today's clients know it."""
    present = set(map(name_key, columns))
    adapted: dict[str, Any] = recipe.model_dump() | {"id_column": recipe.id_column or "id"}
    for role in _ROLES:
        if name_key(str(adapted[role])) not in present:
            adapted[role] = None
    for option in _LISTS:
        adapted[option] = [name for name in adapted[option] if name_key(name) in present]
    stated = {name_key(name): spec for name, spec in recipe.fields.items()}
    adapted["fields"] = {}
    for field in (field for field in schema.fields if name_key(field.name) in present):
        kept = {"type", "unit", "description", *(["optional"] if field.optional else [])}
        if field.type == "level" and (field.open or is_log_alone):
            kept |= {"open"} if field.open else {"open", "levels", "scale"}
        override = stated.get(name_key(field.name), FieldOverride()).model_dump(exclude_none=True)
        adapted["fields"][field.name] = field.model_dump(include=kept) | override
    if is_log_alone:  # Live traffic is not oversampled.
        adapted["prevalence"] = None
    return Recipe.model_validate(adapted)


def _named(recipe: dict[str, Any]) -> list[str]:
    roles = (recipe.get(role) for role in _ROLES)
    lists = (name for option in (*_LISTS, "fields") for name in recipe.get(option) or ())
    return [*(name for name in roles if isinstance(name, str)), *lists]


def _without(recipe: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in recipe.items() if name not in names}


def _inheritable(before: Version, columns: set[str]) -> dict[str, Any]:
    try:
        earlier = Recipe.model_validate(before.recipe)
    except ValidationError:
        return before.recipe
    recipe = earlier.model_dump(exclude_none=True)
    if isinstance(earlier.as_of, date):  # It dated the earlier file, not this one.
        del recipe["as_of"]
    for name in _LISTS:
        recipe[name] = [column for column in recipe[name] if name_key(column) in columns]
    recipe["fields"] = {n: spec for n, spec in recipe["fields"].items() if name_key(n) in columns}
    if not before.from_starter:
        return recipe
    recipe["fields"] = {
        name: {key: spec[key] for key in _FROM_A_STARTERS_FIELD if key in spec}
        for name, spec in recipe["fields"].items()
    }
    recipe = {name: recipe[name] for name in _FROM_A_STARTER if name in recipe}
    absent = (
        name for name in ("target", "id_column") if name_key(recipe.get(name, "")) not in columns
    )
    return _without(recipe, tuple(absent))
