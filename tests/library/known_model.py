"""A small model whose truth is known, for tests of reports, reasons and cards."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from riskline_models.evaluation.cuts import choose_cuts
from riskline_models.evaluation.points import operating_points
from riskline_models.evaluation.report import build_report
from riskline_models.evaluation.sample import Sample
from riskline_models.model import Cuts, Model
from riskline_models.numeric import sigmoid
from riskline_models.recipe import Recipe
from riskline_models.schema import Field, Schema
from riskline_models.scorers.base import Scorer
from riskline_models.scorers.calibrator import Calibrator

FIELDS = (
    Field(name="age", type="number", scale="ratio", unit="years", reliance=0.45),
    Field(name="plan", type="level", scale="nominal", levels=("a", "b", "c"), reliance=0.35),
    Field(name="visits", type="number", scale="ratio", reliance=0.2),
)


@dataclass(frozen=True)
class Formula(Scorer):
    function: object

    def log_odds(self, X):
        return self.function(X)

    def validate(self, width):
        pass


def truth(X):
    return (X[:, 0] - 50) / 15 + 0.8 * X[:, 1] + 0.2 * np.nan_to_num(X[:, 2], nan=2) - 2.5


def model_of(function, background, fields=None):
    names = (f"x{column}" for column in range(background.shape[1]))
    fields = fields or tuple(Field(name=name, type="number", scale="ratio") for name in names)
    line = np.array([0.0, 1.0])
    cuts = Cuts(threshold=0.5, medium=0.3, high=0.6, threshold_rule="", band_rule="")
    schema = Schema(fields=fields, id_column="patient")
    return Model(schema, Formula(function), Calibrator(line, line), cuts, background, {}, {})


def draw_cases(rows=3000, seed=0):
    """Return the arguments of `build_report`, with the true probabilities as predictions."""
    rng = np.random.default_rng(seed)
    visits = np.where(rng.random(rows) < 0.05, np.nan, rng.poisson(2, rows))
    values = np.column_stack([rng.normal(50, 15, rows), rng.integers(0, 3, rows), visits])
    probabilities = sigmoid(truth(values))
    frame = pl.DataFrame({"patient": [f"MRN{row:07}" for row in range(rows)]})
    y = (rng.random(rows) < probabilities).astype(np.int64)
    return {"y": y, "probabilities": probabilities, "values": values, "frame": frame}


def reported(cases, fields=FIELDS, **options):
    recipe = Recipe(target="event", positive="yes", **options)
    sample = Sample(cases["y"], cases["probabilities"], cases.get("groups"), cases.get("weights"))
    cuts = choose_cuts(operating_points(sample), recipe.threshold, recipe.bands)
    model = replace(model_of(truth, np.nan_to_num(cases["values"][:32]), fields), cuts=cuts)
    report = build_report(model, recipe=recipe, **cases)
    return replace(model, recipe=recipe.model_dump(mode="json"), report=report)
