"""A small simulated table with a known cause, and quick models of it."""

from functools import cache

import numpy as np
import polars as pl

from riskline_models.bundle import write_bundle
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train

RECIPE = {"target": "left", "id_column": "customer", "method": "logistic"}
RECORD = {"tenure": 12, "spend": 55.5, "plan": "basic", "paperless": "Yes"}


def customers(rows=800, seed=0):
    random = np.random.default_rng(seed)
    tenure, spend = random.integers(0, 72, rows), random.uniform(20, 120, rows).round(2)
    plan = random.choice(["basic", "plus", "family"], rows)
    log_odds = -0.05 * tenure + 0.02 * (spend - 70) + (plan == "basic")
    return pl.DataFrame(
        {
            "customer": [f"C{seed}-{row:05}" for row in range(rows)],
            "tenure": tenure,
            "spend": spend,
            "plan": plan,
            "paperless": random.choice(["Yes", "No"], rows),
            "left": np.where(random.logistic(size=rows) < log_odds, "Yes", "No"),
        }
    )


@cache
def bundle(seed=0, exclude=()):
    recipe = Recipe(**RECIPE, exclude=list(exclude))
    return write_bundle(train(customers(seed=seed), recipe).model)
