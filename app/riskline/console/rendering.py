"""Templates and static files. Jinja2 is loaded by the first page, and not when the API starts."""

import hashlib
import re
from datetime import date, datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskline.auth.roles import Permission
from riskline_models.evaluation.wording import percent
from riskline_models.tables import ReadOptions

if TYPE_CHECKING:
    from jinja2 import Environment

_READ_OPTION = re.compile(rf"\b(?:{'|'.join(ReadOptions.model_fields)})\b")
_COMMAND_LINE_FLAG = re.compile(r" \(--[a-z-]+\)")


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def static_files() -> dict[str, bytes]:
    from riskline_models.card.page import STYLESHEET

    paths = [*sorted(Path(__file__).with_name("static").iterdir()), STYLESHEET]
    return {path.name: path.read_bytes() for path in paths}


@cache
def _environment() -> "Environment":
    from riskline_models.card.charts import render_chart
    from riskline_models.card.markup import create_environment, figure

    environment = create_environment(__package__)
    environment.filters |= {
        "figure": figure,
        "percent": percent,
        "day": _day,
        "moment": _moment,
        "questions": _questions,
        "without_flags": partial(_COMMAND_LINE_FLAG.sub, ""),
    }
    environment.globals |= {
        "draw": render_chart,
        "edition": hashlib.sha256(b"".join(static_files().values())).hexdigest()[:12],
        **Permission.__members__,
    }
    return environment


def _day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def _moment(value: datetime) -> str:
    return f"{_day(value)}, {value:%H:%M} UTC"


def _questions(message: str | None) -> list[str]:
    """Return the reading options that an error asks about."""
    return _READ_OPTION.findall(message or "")
