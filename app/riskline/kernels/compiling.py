"""Compiles by doing: it reads, trains on and scores a small made-up table."""

import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from riskline.kernels.mark import compiled_mark
from riskline.processes import when_parent_ends
from riskline_models.batch import score_file
from riskline_models.bundle import read_bundle, write_bundle
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table
from riskline_models.training.pipeline import train

_ROWS = 400
_LOWEST_PRIORITY = 19


def compile_kernels() -> None:
    random = np.random.default_rng(0)
    size, age = random.normal(size=(2, _ROWS))
    table = pl.DataFrame(
        {
            "size": size,
            "age": pl.Series(age).scatter(range(0, _ROWS, 5), None),
            "kind": random.choice(list("abc"), _ROWS),
            "event": random.logistic(size=_ROWS) < size + age**2 - 1,
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "table"), Path(folder, "scores")
        table.write_csv(source)
        for method in ("ppforest", "auto", "cascade_sgd"):
            model = train(
                read_table(source).frame, Recipe(target="event", method=method), n_jobs=1
            ).model
            score_file(read_bundle(write_bundle(model)), source, out, explain=True)
    compiled_mark().touch()


if __name__ == "__main__":  # As started by a worker.
    when_parent_ends(lambda: os._exit(1))
    if os.name == "posix":
        os.nice(_LOWEST_PRIORITY)
    compile_kernels()
