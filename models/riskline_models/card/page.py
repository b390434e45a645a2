"""The card as a page of its own, and its body for pages that link the stylesheet."""

import base64
import hashlib
from pathlib import Path

from jinja2 import UndefinedError
from markupsafe import Markup

from riskline_models.card.charts import render_chart
from riskline_models.card.figures import curve_charts, importance_chart
from riskline_models.card.markup import render
from riskline_models.errors import BundleError
from riskline_models.model import Model
from riskline_models.reasons import describe_reason, reasons_for

STYLESHEET = Path(__file__).with_name("card.css")

_EXAMPLE_REASONS = 5
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, UndefinedError)


def render_card(model: Model, title: str) -> str:
    """Return one HTML file that runs no script and fetches nothing."""
    styles = STYLESHEET.read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(styles.encode()).digest()).decode()
    body = render_body(model)
    return str(render("page.html", title=title, styles=Markup(styles), digest=digest, body=body))


def render_body(model: Model) -> Markup:
    """Return the card's sections, whose headings start at h2."""
    try:
        return render(
            "body.html",
            model=model,
            report=model.report,
            recipe=model.recipe,
            charts=curve_charts(model.report),
            importances=importance_chart(model.report),
            draw=render_chart,
            example=_example(model),
        )
    except _MALFORMED as error:
        raise BundleError("The model's report is incomplete, so it has no card.") from error


def _example(model: Model) -> tuple[float, list[str]] | None:
    encoded = model.encoder.encode_records([model.example()])
    reasons = reasons_for(model, encoded, top=_EXAMPLE_REASONS)[0]
    return (model.score(encoded)[0], list(map(describe_reason, reasons))) if reasons else None
