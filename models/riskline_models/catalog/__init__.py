"""The methods and their parameters. Each module here is one method's entry."""

import dataclasses
import importlib
import pkgutil
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from riskline_models.catalog.base import Parameters
from riskline_models.errors import RecipeError


@cache
def entries() -> dict[str, type[Parameters]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    found = (entry for entry in Parameters.__subclasses__() if "name" in vars(entry))
    return {entry.name: entry for entry in sorted(found, key=lambda entry: entry.name)}


@cache
def _tunables(method: str) -> type[BaseModel]:
    entry = entries()[method]
    hints = get_type_hints(entry, include_extras=True)
    shared = {field.name for field in dataclasses.fields(Parameters)}
    fields: dict[str, Any] = {
        field.name: (hints[field.name], field.default)
        for field in dataclasses.fields(entry)
        if field.name not in shared
    }
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return create_model(method, __config__=config, **fields)


def tunable_names(method: str) -> list[str]:
    return list(_tunables(method).model_fields)


def resolve_params(method: str, variant: str, params: dict[str, Any]) -> dict[str, Any]:
    """Return every parameter's value: the variant's preset, overridden by `params`."""
    if method not in entries():
        raise RecipeError(f"Unknown method {method!r}; choose from {', '.join(entries())}.")
    preset = entries()[method].published if variant == "published" else {}
    if preset is None:
        raise RecipeError(f"{method} comes from no paper, so its only variant is 'default'.")
    try:
        return dict(_tunables(method).model_validate(preset | params))
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise RecipeError(
            f"Invalid parameters for {method}: {faults}. "
            f"Its parameters are {', '.join(tunable_names(method))}."
        ) from error


def create_estimator(
    method: str, variant: str = "default", params: dict[str, Any] | None = None, **shared: Any
) -> Any:
    """Build a method's scikit-learn estimator; `shared` sets the fields of `Parameters`."""
    resolved = resolve_params(method, variant, params or {})
    return pkgutil.resolve_name(entries()[method].estimator)(**resolved, **shared)


def describe_methods() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "summary": entry.summary,
            "variants": {"default": {}}
            | ({"published": entry.published} if entry.published else {}),
            "params": _tunables(name).model_json_schema()["properties"],
        }
        for name, entry in entries().items()
    ]
