"""A small table whose true risk is known."""

import numpy as np
import polars as pl

from riskline_models.numeric import sigmoid


def table(rows, *, seed=0, strength=2.0, offset=-1.0):
    """`a` matters most, `b` and `plan` less; `c` is noise with gaps."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows))
    plan = random.integers(3, size=rows)
    risk = sigmoid(strength * (a + 0.5 * b + 0.5 * (plan - 1)) + offset)
    columns = {"a": a, "b": b, "c": np.where(random.random(rows) < 0.05, np.nan, c)}
    columns |= {"plan": np.array(["free", "plus", "max"])[plan], "y": random.random(rows) < risk}
    return pl.DataFrame(columns, nan_to_null=True).with_columns(pl.col("y").cast(pl.Int64))


def score(model, frame):
    return model.score(model.encoder.encode_frame(frame))
