"""Taking in a bundle from elsewhere. Loading proves its arithmetic; this proves the rest."""

from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic_core import from_json

from riskline_models.bundle import DAMAGE, read_bundle
from riskline_models.card.page import render_body
from riskline_models.errors import BundleError
from riskline_models.evaluation.distribution import count_fields
from riskline_models.evaluation.report import with_cuts
from riskline_models.model import Model
from riskline_models.recipe import Recipe

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Metric(msgspec.Struct):
    value: float | None
    low: float | None = None
    high: float | None = None


class _Soundness(msgspec.Struct):
    value: bool
    reason: str


class _Training(msgspec.Struct):
    rows: int
    outcomes: list[str] = []


class _Report(msgspec.Struct):
    """The parts that are read elsewhere than on the card."""

    metrics: dict[str, _Metric]
    sound: _Soundness
    training: _Training
    summary: list[str]
    warnings: list[str]
    excluded: list[dict[str, str]]
    dominant: dict[str, Any] | None


def read_foreign_bundle(content: bytes) -> Model:
    """Load a model, and try everything that is later done with its schema, recipe and report."""
    model = read_bundle(content)
    for part, check in (("schema", _schema), ("recipe", _recipe), ("report", _report)):
        try:
            with np.errstate(all="ignore"):
                check(model)
        except DAMAGE as error:
            raise BundleError(f"The bundle is damaged: its {part} is incomplete.") from error
    return model


def _schema(model: Model) -> None:
    if not np.isfinite(model.score(model.encoder.encode_records([model.example()]))).all():
        raise ValueError("its own example is refused")


def _recipe(model: Model) -> None:
    Recipe.model_validate_json(msgspec.json.encode(model.recipe), strict=True)


def _report(model: Model) -> None:
    from_json(msgspec.json.encode(model.report))  # It refuses what is nested too deeply to send.
    msgspec.convert(msgspec.convert(model.report, _Report).metrics["auc"].value, _Share | None)
    count_fields(model.report["distribution"], model.background)
    with_cuts(model.report, model.cuts)
    render_body(model)
