"""Test accuracy, calibration, time and memory of whole training jobs.

python -m benchmarks.accuracy [--set NAME]... [--method NAME]... [--variant published]
python -m benchmarks.accuracy --blanked
"""

import argparse
import multiprocessing
import resource
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.data import SETS, SHARED, split
from riskline.starters.sources import starter_recipe, starter_table
from riskline_models.bundle import read_bundle, write_bundle
from riskline_models.evaluation import metrics
from riskline_models.evaluation.sample import Sample
from riskline_models.model import Model
from riskline_models.preparation.target import read_target
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table


class Peers(NamedTuple):
    """Measured on the same split; docs/accuracy.md gives the settings."""

    best_auc: float
    autogluon_auc: float
    autogluon_brier: float
    autogluon_seconds: float


PEERS = {
    "telco": Peers(0.8436, 0.8432, 0.1356, 90),
    "mlc": Peers(0.9208, 0.9188, 0.0372, 90),
    "cell2cell": Peers(0.6888, 0.6888, 0.1850, 240),
    "natality": Peers(0.6710, 0.6710, 0.0897, 240),
    "brfss": Peers(0.8363, 0.8363, 0.0631, 240),
    "framingham": Peers(0.7204, 0.7078, 0.1151, 90),
}
JOBS = [
    *((name, "ppforest") for name in ("telco", "mlc", "cell2cell")),
    ("natality", "mpmu_ann"),
    ("brfss", "cascade_sgd"),
    *((name, "auto") for name in SETS),
]


def fit(frame: pl.DataFrame, recipe: Recipe) -> Model:
    from riskline_models.training.pipeline import train  # A job's time includes this import.

    return read_bundle(write_bundle(train(frame, recipe).model))


def load(name: str, method: str, variant: str = "default") -> tuple[Any, Any, Recipe]:
    data = SETS[name]
    options = {"positive": data.positive, "id_column": data.id_column, "variant": variant}
    return *split(read_table(data.path).frame), Recipe(target=data.target, method=method, **options)


def scored(model: Model, test: pl.DataFrame) -> Sample:
    """Score the test rows as the service would; refused rows drop out."""
    probabilities = model.score(model.encoder.encode_frame(test))
    y = read_target(test[model.recipe["target"]], model.recipe["positive"])
    accepted = ~np.isnan(probabilities)
    return Sample(y[accepted], probabilities[accepted])


def job(name: str, method: str, variant: str) -> dict[str, float]:
    start = time.perf_counter()
    training, test, recipe = load(name, method, variant)
    model = fit(training, recipe)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    sample, record = scored(model, test), model.background[:1]
    calls = timeit.repeat(lambda: model.probabilities(record), number=100, repeat=20)
    return {
        "seconds": seconds,
        "cpu": usage.ru_utime + usage.ru_stime,
        "megabytes": usage.ru_maxrss / 1024,
        "auc": metrics.auc(sample)["value"],
        "reported": model.report["metrics"]["auc"]["value"],
        "brier": metrics.brier(sample)["value"],
        "predicted": float(sample.scores.mean()),
        "rate": sample.prevalence,
        "refused": test.height - sample.rows,
        "microseconds": min(calls) / 100 * 1e6,
    }


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def print_jobs(jobs: list[tuple[str, str]], variant: str) -> None:
    heading(
        *("Set", "Method", "Test AUC", "Best peer", "Reported AUC", "Brier", "Mean risk"),
        *("True rate", "Refused", "Job s", "CPU s", "Peak MB", "µs a record"),
    )
    autos = []
    for name, method in jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
            got = new_process.submit(job, name, method, variant).result()
        figures = (got["auc"], PEERS[name].best_auc, got["reported"], got["brier"])
        row(
            *(name, method, *(f"{figure:.4f}" for figure in figures)),
            *(f"{got['predicted']:.1%}", f"{got['rate']:.1%}", got["refused"]),
            *(f"{got['seconds']:.1f}", f"{got['cpu']:.1f}", f"{got['megabytes']:.0f}"),
            f"{got['microseconds']:.0f}",
        )
        if method == "auto":
            autos.append((got["auc"], got["brier"], got["seconds"], got["cpu"], *PEERS[name]))
    if len(autos) == len(PEERS):
        auc, brier, seconds, cpu, best, *theirs = map(fmean, zip(*autos, strict=True))
        print()
        heading("Mean of the six sets", "Test AUC", "Brier", "Seconds")
        row("auto", f"{auc:.4f}", f"{brier:.4f}", f"{seconds:.1f} ({cpu:.1f} of CPU)")
        row("AutoGluon", f"{theirs[0]:.4f}", f"{theirs[1]:.4f}", f"{theirs[2]:.0f}")
        row("Each set's best peer", f"{best:.4f}", "", "")


def print_blanked() -> None:
    """Train the starters' recipes on training rows, and blank fields in the test rows."""
    heading("Starter", "Blanked", "Test AUC", "Calibration slope", "Mean risk", "True rate")
    for name in ("churn", "preterm", "cardio"):
        training, test = split(starter_table(name, SHARED / "data"))
        model = fit(training, starter_recipe(name))

        def without(*fields: str, model: Model = model, test: pl.DataFrame = test) -> Sample:
            return scored(model, test.with_columns(pl.lit(None).alias(field) for field in fields))

        samples = {"nothing": without()}
        if optional := [field.name for field in model.schema.fields if field.optional]:
            samples[f"all {len(optional)} optional fields"] = without(*optional)
        else:
            each = {field: without(field) for field in model.schema.names}
            worst = max(each, key=lambda f: abs(each[f].scores.mean() - each[f].prevalence))
            samples[f"`{worst}`, which moves the mean most"] = each[worst]
        for label, sample in samples.items():
            auc, slope = metrics.auc(sample)["value"], metrics.calibration_slope(sample)["value"]
            rates = (f"{sample.scores.mean():.1%}", f"{sample.prevalence:.1%}")
            row(name, label, f"{auc:.4f}", f"{slope:.2f}", *rates)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--set", action="append", choices=SETS, dest="sets")
    parser.add_argument("--method", action="append", dest="methods")
    parser.add_argument("--variant", default="default")
    parser.add_argument("--blanked", action="store_true")
    chosen = parser.parse_args()
    if chosen.blanked:
        print_blanked()
    elif chosen.methods:
        print_jobs([(s, m) for m in chosen.methods for s in chosen.sets or SETS], chosen.variant)
    else:
        print_jobs([job for job in JOBS if job[0] in (chosen.sets or SETS)], chosen.variant)


if __name__ == "__main__":
    main()
