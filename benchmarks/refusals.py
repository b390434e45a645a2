"""Inferred limits: how many honest records they refuse, and which mistakes they catch."""

import numpy as np
import polars as pl

from benchmarks.data import SETS, split
from riskline_models.encoding import Encoder
from riskline_models.preparation.cases import prepare
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table

TRAINING_ROWS = 500
DRAWS = 20
MISTAKES = [
    ("brfss", "Height_(cm)", "metres", 0.01),
    ("brfss", "Height_(cm)", "inches", 1 / 2.54),
    ("brfss", "Height_(cm)", "millimetres", 10),
    ("brfss", "Weight_(kg)", "grams", 1000),
    ("brfss", "Weight_(kg)", "pounds", 2.2046),
    ("framingham", "totChol", "mmol/L", 1 / 38.67),
    ("framingham", "glucose", "mmol/L", 1 / 18.016),
    ("framingham", "sysBP", "kPa", 0.1333),
    ("framingham", "age", "months", 12),
    ("natality", "m_ht_in", "centimetres", 2.54),
    ("telco", "MonthlyCharges", "cents", 100),
    ("telco", "tenure", "negated", -1),
]


def draw_encoders(name: str) -> tuple[list[Encoder], pl.DataFrame]:
    """Return the encoders of schemas inferred from small draws, and the untouched test rows."""
    data = SETS[name]
    training, test = split(read_table(data.path).frame)
    recipe = Recipe(target=data.target, positive=data.positive)
    draws = (training.sample(TRAINING_ROWS, seed=seed) for seed in range(DRAWS))
    return [Encoder(prepare(draw, recipe).schema) for draw in draws], test


def refused(encoders: list[Encoder], rows: pl.DataFrame) -> list[float]:
    return [float(encoder.encode_frame(rows).refused.mean()) for encoder in encoders]


def main() -> None:
    drawn = {name: draw_encoders(name) for name in SETS}
    print(f"| Table | Test rows | Refused, mean of {DRAWS} draws | Worst draw |\n|---|--:|--:|--:|")
    for name, (encoders, test) in drawn.items():
        shares = refused(encoders, test)
        print(f"| {name} | {test.height:,} | {np.mean(shares):.3%} | {max(shares):.3%} |")
    print("\n| Table | Field | Sent as | Refused |\n|---|---|---|--:|")
    for name, field, mistake, factor in MISTAKES:
        encoders, test = drawn[name]
        wrong = test.head(2_000).drop_nulls(field).with_columns(pl.col(field) * factor)
        print(f"| {name} | `{field}` | {mistake} | {np.mean(refused(encoders, wrong)):.1%} |")


if __name__ == "__main__":
    main()
