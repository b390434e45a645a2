"""Does a report's AUC tell the truth? Train on simulated tables, then score many fresh rows.

python -m benchmarks.honesty [--method NAME]... [--tables 100]
"""

import argparse
import math
from statistics import fmean, stdev

import numpy as np
import polars as pl

from riskline_models.evaluation.metrics import auc
from riskline_models.evaluation.sample import Sample
from riskline_models.numeric import sigmoid
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train

FRESH_ROWS = 10_000
NUMBERS = 6


def simulate(seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return 400 to 1,500 training rows and fresh rows of one world; every tenth is pure noise."""
    random = np.random.default_rng(seed)
    size = int(random.integers(400, 1_500))
    rows = size + FRESH_ROWS
    numbers = random.normal(size=(rows, NUMBERS)) + random.uniform() * random.normal(size=(rows, 1))
    levels = random.integers(5, size=rows)
    straight = numbers @ (random.normal(size=NUMBERS) * (random.random(NUMBERS) < 0.6))
    bent = numbers[:, 0] * numbers[:, 1] + np.abs(numbers[:, 2]) + 2 * (numbers[:, 3] > 1)
    signal = straight + random.uniform() * bent + random.normal(size=5)[levels]
    strength = random.uniform(0.4, 2.0) if seed % 10 else 0.0
    log_odds = strength * (signal - signal.mean()) / signal.std() + random.uniform(-2.2, 0)
    numbers[:, 4] = np.exp(numbers[:, 4])
    numbers[random.random(rows) < 0.05, 5] = np.nan
    columns = {f"x{place}": column for place, column in enumerate(numbers.T)}
    columns["kind"] = np.array(list("abcde"))[levels]
    columns["event"] = (random.random(rows) < sigmoid(log_odds)).astype(np.int64)
    frame = pl.DataFrame(columns, nan_to_null=True)
    return frame[:size], frame[size:]


def trial(method: str, seed: int) -> tuple[float, bool]:
    """Return the reported AUC less the true one, and whether its interval holds the truth."""
    training, fresh = simulate(seed)
    model = train(training, Recipe(target="event", method=method, seed=seed)).model
    probabilities = model.score(model.encoder.encode_frame(fresh))
    accepted = ~np.isnan(probabilities)
    truth = auc(Sample(fresh["event"].to_numpy()[accepted], probabilities[accepted]))["value"]
    reported = model.report["metrics"]["auc"]
    return reported["value"] - truth, reported["low"] <= truth <= reported["high"]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--method", action="append", dest="methods")
    parser.add_argument("--tables", type=int, default=100)
    chosen = parser.parse_args()
    print("| Method | Reported less true AUC | On the noise tables | Intervals holding the truth |")
    print("|---|---|---|---|")
    for method in chosen.methods or ["logistic", "auto"]:
        errors, covered = zip(*(trial(method, seed) for seed in range(chosen.tables)), strict=True)
        margin = stdev(errors) / math.sqrt(len(errors))
        print(
            f"| {method} | {fmean(errors):+.4f} (standard error {margin:.4f}) "
            f"| {fmean(errors[::10]):+.4f} | {sum(covered)} of {len(covered)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
