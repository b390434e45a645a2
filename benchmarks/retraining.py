"""The gate and unattended retraining, on real rows.

python -m benchmarks.retraining
"""

import secrets
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from benchmarks.data import SETS, split
from riskline.registry.tables import Version
from riskline.training.comparison import Challenger, challenge
from riskline.training.gate import judge
from riskline.training.schemas import Gate
from riskline.training.seen import RowHasher
from riskline_models.evaluation.metrics import auc
from riskline_models.evaluation.sample import Sample
from riskline_models.model import Model
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table
from riskline_models.training.pipeline import Trained, train
from tests.server import Server, eventually, unique

TRIALS, NEW_ROWS, GAIN = 50, 5_000, 0.03
QUICK = {"method": "logistic", "params": {"smooth": False, "inference": False, "penalty": 1.0}}
EVERY_SECOND = "* * * * * *"

_TELCO = {"target": "Churn", "id_column": "customerID", **QUICK}
_GAIN_TOLERANCE = 0.003


def is_promoted(challenger: Trained, champion: Trained) -> bool:
    """Decide under `if_better` as a training job does."""
    hasher = RowHasher(champion.model.schema, secrets.token_bytes(16))
    seen, rival = hasher.remember(champion.cases.frame), Challenger.of(challenger)
    verdict = challenge(Gate(), rival, champion.model, seen, hasher)
    return judge("if_better", challenger.model, Version(number=1), lambda _: verdict).promote


def gate_trials() -> Iterator[tuple[str, str]]:
    """Challengers learn from 5,000 survey rows each. True AUCs are those of the test rows."""
    survey = SETS["brfss"]
    pool, test = split(read_table(survey.path).frame)
    pool = pool.sample(fraction=1, shuffle=True, seed=0)
    spare, pool = pool.head(4 * NEW_ROWS), pool.tail(-4 * NEW_ROWS)
    y, recipe = (
        (test[survey.target] == survey.positive).to_numpy(),
        Recipe(target=survey.target, **QUICK),
    )

    def fit(frame: pl.DataFrame) -> tuple[Trained, float]:
        trained = train(frame, recipe, n_jobs=1)
        return trained, _true_auc(trained.model, test, y)

    draws = [pool.sample(NEW_ROWS, seed=seed) for seed in range(TRIALS)]
    challengers = [fit(frame) for frame in draws]
    usual = fmean(truth for _, truth in challengers)
    weak = []
    for seed in range(200):  # Champions that learnt from too few rows.
        trained, truth = fit(spare.sample(700, seed=seed))
        if abs(usual - truth - GAIN) <= _GAIN_TOLERANCE:
            weak.append((trained, truth))
        if len(weak) == 3:
            break
    # Of two models of one recipe and as many rows, the truly better one is the champion.
    pairs = [
        sorted((challengers[i - 1], challengers[i]), key=lambda one: one[1]) for i in range(TRIALS)
    ]
    shuffled = (
        frame.with_columns(pl.col(survey.target).shuffle(seed)) for seed, frame in enumerate(draws)
    )
    cases: dict[str, Sequence[Sequence[tuple[Trained, float]]]] = {
        "no better (at most 3)": pairs,
        "trained on shuffled labels (none)": [
            (fit(frame), challengers[i - 1]) for i, frame in enumerate(shuffled)
        ],
        f"better by {GAIN} (at least 45)": [
            (one, weak[i % len(weak)]) for i, one in enumerate(challengers)
        ],
    }
    for case, bouts in cases.items():
        promoted = sum(is_promoted(new, old) for (new, _), (old, _) in bouts)
        gain = fmean(new - old for (_, new), (_, old) in bouts)
        yield f"Challengers {case}", f"{promoted} of {len(bouts)} promoted; true gain {gain:+.4f}"


def _true_auc(model: Model, frame: pl.DataFrame, y: Any) -> float:
    scores = model.probabilities(model.encoder.encode_frame(frame).values)
    return float(auc(Sample(y, scores))["value"])


def monthly_exports(server: Server, table: pl.DataFrame, months: int) -> list[dict[str, Any]]:
    """Each export drops 250 customers, adds 250, and ages the rest. Return the jobs' results."""
    name = unique("monthly")

    def export(month: int) -> str:
        rows = table.slice(250 * month, 4_000).with_columns(pl.col("tenure") + month)
        content = rows.select(rows.columns[:: -1 if month % 2 else 1]).write_csv()
        return str(
            server.call("POST", "/v1/datasets", 201, content=content, params={"name": name})["id"]
        )

    server.train(name, dataset=export(0), **_TELCO)
    policy = {"cron": EVERY_SECOND, "recipe": {"dataset_name": name}}
    server.call("PUT", f"/v1/models/{name}/retraining", json=policy)
    for month in range(1, months + 1):
        export(month)
        eventually(lambda month=month: len(_ended_jobs(server, name)) > month)
    server.call("DELETE", f"/v1/models/{name}/retraining", 204)
    return [job["result"] for job in _ended_jobs(server, name)[1:]]


def _ended_jobs(server: Server, name: str) -> list[dict[str, Any]]:
    jobs = server.call("GET", "/v1/jobs", params={"model": name})["items"][::-1]
    assert not any(job["state"] == "failed" for job in jobs), jobs[-1]["error"]
    return [job for job in jobs if job["state"] == "succeeded"]


def change_of_cause(server: Server, table: pl.DataFrame) -> dict[str, Any]:
    """Serve real customers whose leaving comes to depend on other fields, and only watch."""
    name, table = unique("shifting"), table.sample(fraction=1, shuffle=True, seed=0)
    risk = (
        2.0 * (pl.col("Partner") == "Yes")
        + 1.5 * (pl.col("StreamingTV") == "Yes")
        + 1.5 * (pl.col("gender") == "Male")
        - 3.6
    )
    noise = pl.Series(np.random.default_rng(0).logistic(size=table.height))
    changed = table.with_columns(
        Churn=pl.when(risk > noise).then(pl.lit("Yes")).otherwise(pl.lit("No"))
    )

    def serve(rows: pl.DataFrame, *, report: bool = True) -> float:
        records = rows.drop("Churn").to_dicts()
        answers = server.predict(name, *records, on_error="skip")["predictions"]
        if report:
            outcomes = rows.select(id="customerID", outcome="Churn").to_dicts()
            server.call("POST", f"/v1/models/{name}/outcomes", json={"outcomes": outcomes})
        scores = np.array([answer.get("probability") for answer in answers], float)
        scored = ~np.isnan(scores)
        return float(
            auc(Sample((rows["Churn"] == "Yes").to_numpy()[scored], scores[scored]))["value"]
        )

    server.train(name, dataset=server.upload(table[:2_000]), **_TELCO)
    policy = {"on_alert": ["performance"], "recipe": {"logged": {"rows": 2_000}}}
    server.call("PUT", f"/v1/models/{name}/retraining", json=policy)
    found: dict[str, Any] = {"before": serve(table[2_000:4_000])}
    found["changed"] = serve(changed[4_000:6_000])
    job = eventually(lambda: _ended_jobs(server, name)[1:])[0]
    server.finish(job)  # Whoever has read a job is served by its version.
    server.call("DELETE", f"/v1/models/{name}/retraining", 204)
    last = changed[6_000:]
    found["best"] = auc(Sample(last["Churn"] == "Yes", last.select(risk).to_series()))["value"]
    return found | {"recovered": serve(last, report=False), "job": job}


def main() -> None:
    print("| Case (target) | Result |\n|---|---|")
    for case, result in gate_trials():
        print(f"| {case} | {result} |", flush=True)
    table = read_table(SETS["telco"].path).frame
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "home")) as server:
        found = change_of_cause(server, table)
        print(
            "| A change of cause, unattended | AUC {before:.3f} before, {changed:.3f} after, and "
            "{recovered:.3f} once retrained; the true cause gives {best:.3f} |".format(**found),
            flush=True,
        )
        results = monthly_exports(server, table, 12)
        promoted = sum(result["promoted"] for result in results)
        print(f"| Overlapping monthly exports (all) | {promoted} of {len(results)} promoted |")


if __name__ == "__main__":
    main()
