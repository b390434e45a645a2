"""Scoring and training without a server."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from benchmarks.speed import peers
from benchmarks.speed.rig import (
    ROUNDS,
    Row,
    folder,
    peer_model,
    peer_table,
    records,
    run_measured,
    table,
    timed,
)
from riskline.starters.sources import FOLDER, starter_recipe
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train
from tests.server import RISKLINE

_FILE_ROWS = 1_000_000
_TRAINING_ROWS = 300_000


def auto_blend() -> Iterator[Row]:
    target = starter_recipe("churn").target
    model = train(table("churn"), Recipe(target=target)).model
    arguments = (peer_table("churn"), target, peers.FOLDER / "models" / "autogluon")
    theirs = float(peers.run("autogluon", "autogluon_latency.py", *arguments).split()[-1])

    def score(record: dict[str, object]) -> None:
        model.score(model.encoder.encode_records([record]))

    ours = statistics.median(timed(partial(score, record)) for record in records("churn"))
    beside = f"AutoGluon: {theirs * 1e3:.1f} ms"
    yield Row(
        "One record in process, `auto` on Telco", f"{ours * 1e6:.0f} µs", beside, theirs / ours
    )


def million_rows() -> Iterator[Row]:
    """Both sides are whole processes, start-up included."""
    target = starter_recipe("churn").target
    rows = table("churn").drop(target).sample(_FILE_ROWS, with_replacement=True, seed=0)
    with folder() as root:
        source, out, linear = root / "in.csv", root / "out.csv", root / "linear.riskline"
        rows.with_columns(id=pl.format("C{}", pl.int_range(_FILE_ROWS))).write_csv(source)
        recipe = ("--target", target, "--method", "logistic")
        run_measured(RISKLINE, "train", peer_table("churn"), *recipe, "--out", linear)
        for kind, bundle in (("forest", FOLDER / "churn.riskline"), ("linear", linear)):
            commands = (
                (RISKLINE, "score", bundle, source, "--out", out),
                peers.command("onnx", "pandas_batch.py", peer_model("churn", kind), source, out),
            )
            runs = [[run_measured(*command) for command in commands] for _ in range(ROUNDS)]
            ours, theirs = np.median(runs, axis=0)
            beside = f"pandas and scikit-learn: {_cost(*theirs)}"
            yield Row(
                f"A million rows, CSV to CSV, {kind}", _cost(*ours), beside, theirs[0] / ours[0]
            )


def training_growth() -> Iterator[Row]:
    """Rows are drawn with replacement and their numbers jittered, so that none is a duplicate."""
    target, random = starter_recipe("cardio").target, np.random.default_rng(0)
    rows = table("cardio").sample(10 * _TRAINING_ROWS, with_replacement=True, seed=0)
    rows = rows.with_columns(
        (rows[name] * random.uniform(0.98, 1.02, len(rows))).round(3)
        for name in ("height_cm", "weight_kg", "bmi")
    )
    with folder() as root:
        rows.head(_TRAINING_ROWS).write_csv(root / "small.csv")
        rows.write_csv(root / "large.csv")
        del rows
        for method in ("cascade_sgd", "auto"):
            recipe = ("--target", target, "--method", method, "--out", root / "model")
            small, large = (
                run_measured(RISKLINE, "train", root / name, *recipe)
                for name in ("small.csv", "large.csv")
            )
            beside = f"300,000 rows: {_cost(*small)}; {large[0] / small[0]:.1f} times the time"
            yield Row(f"Training on 3 million rows, `{method}`", _cost(*large), beside)


def _cost(seconds: float, megabytes: float) -> str:
    return f"{seconds:.1f} s, {megabytes:,.0f} MB"
