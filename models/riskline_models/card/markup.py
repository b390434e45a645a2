"""The templates. A report may come from an imported bundle, so all that it holds is escaped."""

import math
from typing import Any

from jinja2 import ChainableUndefined, Environment, PackageLoader
from markupsafe import Markup

from riskline_models.evaluation.wording import percent

_ABSENT = "\N{EN DASH}"


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment.get_template(template).render(context))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def figure(value: Any, style: str = "plain") -> str:
    """Write any JSON value for a reader. `style` is plain, percent, decimal or signed."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(figure, value))
    if isinstance(value, dict):
        parts = (f"{key}: {figure(item)}" for key, item in value.items() if item is not None)
        return "; ".join(parts)
    if not is_number(value):
        return value if isinstance(value, str) else _ABSENT
    if style == "percent":
        return percent(value, trim=False)
    if style != "plain":
        decimals = 4 if 0 < abs(value) < 0.01 else 3
        text = f"{value:{'+' if style == 'signed' else ''}z.{decimals}f}"
    elif value == round(value) or abs(value) >= 1e3:
        text = f"{value:z,.0f}"
    else:
        text = f"{value:.4g}" if abs(value) >= 0.01 else f"{value:.2g}"
    return text.replace("-", "\N{MINUS SIGN}")


def _text_columns(rows: list[list[Any]]) -> set[int]:
    return {place for row in rows for place, cell in enumerate(row) if isinstance(cell, str)}


def create_environment(package: str) -> Environment:
    """Return an environment for a package's templates, which escapes every value."""
    return Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=ChainableUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


_environment = create_environment(__package__)
_environment.filters["figure"] = figure
_environment.filters["text_columns"] = _text_columns
_environment.tests["figure"] = is_number
