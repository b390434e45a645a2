"""How fast the console's pages answer, with 100 models, 1,000 versions and a large log.

python -m benchmarks.console [PREDICTIONS]    by default a million
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
import psutil

from benchmarks.filling import fill_log, filled_id
from riskline.auth.roles import SERVICE
from riskline.context import Context
from riskline.jobs.queue import submit
from riskline.jobs.tables import JobState
from riskline.registry.promotion import promote
from riskline.registry.versions import fetch_bundle, get_version, register_version, store_bundle
from riskline.settings import Settings
from tests.server import EXAMPLE_TABLE, Server
from tests.service.pages import Console

_MODELS, _VERSIONS = 100, 1_000
_OUTCOMES, _SCORED_ROWS = 20_000, 2_000
_REQUESTS = 9
_TARGET_MS = 300


def main(predictions: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home") as server:
        table = pl.read_csv(EXAMPLE_TABLE)
        _fill(server, table, predictions)
        console = Console(server)
        dataset = console.post("/datasets", 204, content=table.write_csv())
        rows = table.head(_SCORED_ROWS).write_csv()
        job = console.post("/models/churn/score?explain=true", 204, content=rows)
        server.finish({"id": job.rpartition("/")[2]})
        server.call("GET", "/v1/models/churn/monitoring?wait=true")
        example = server.example("churn").values()
        trial = {"data": {f"field-{position}": value for position, value in enumerate(example)}}
        pages = {
            "Models": "",
            "Model": "/models/churn",
            "Version": "/models/churn/versions/2",
            "Version, never opened before": "/models/model-0{repeat}/versions/2",
            "Four versions side by side": "/models/churn/compare?"
            + "&".join(f"version={number}" for number in range(1, 5)),
            "New model": "/new",
            "Column profile": dataset,
            "Try it": "/models/churn/try",
            "A trial's answer": "/models/churn/versions/1/try",
            "Score a file": "/models/churn/score",
            "Job": job,
            f"Ranking of {_SCORED_ROWS:,} rows": f"{job}/ranking",
            "Jobs": "/jobs",
            "Monitoring": "/monitoring",
            "The busiest model's monitoring": "/models/churn/monitoring",
            "Keys": "/keys",
            "Webhooks": "/webhooks",
            "Audit trail": "/audit",
        }
        print(f"| Page | First, ms | Median, ms | Server's CPU, ms | Within {_TARGET_MS} ms |")
        print("|---|---|---|---|---|")
        api = psutil.Process(server.process.pid)
        for title, pattern in pages.items():
            times, spent = [], sum(api.cpu_times()[:2])
            for repeat in range(_REQUESTS):
                path, started = pattern.format(repeat=repeat), time.perf_counter()
                console.post(path, **trial) if path.endswith("1/try") else console.get(path)
                times.append(1_000 * (time.perf_counter() - started))
            cpu = 1_000 * (sum(api.cpu_times()[:2]) - spent) / _REQUESTS
            first, median = times[0], statistics.median(times)
            verdict = "no" if median > _TARGET_MS else "once warm" if first > _TARGET_MS else "yes"
            print(f"| {title} | {first:.0f} | {median:.0f} | {cpu:.0f} | {verdict} |")


def _fill(server: Server, table: pl.DataFrame, predictions: int) -> None:
    """Give every model a month of traffic, and churn a year with nine tenths of the log."""
    context = Context(Settings(**server.settings))
    with context.database.read() as session:
        file = get_version(session, "churn", 1).file
    bundle = store_bundle(context, fetch_bundle(context, file))
    others = [f"model-{number:02}" for number in range(_MODELS - 3)]
    owners = ["churn", *others]
    with context.database.write() as session:
        for count in range(_VERSIONS - 3):
            name = owners[count % len(owners)]
            register_version(session, "admin", name, bundle, "imported")
            submit(context, session, SERVICE, "training", name, {}).state = JobState.CANCELLED
        for name in others:
            promote(session, SERVICE, name, 1)
    each = predictions // 10 // len(others)
    for name in others:
        fill_log(context, name, table.head(each), each, days=30)
    fill_log(context, "churn", table, predictions - each * len(others))
    context.close()
    numbers = pl.int_range(min(_OUTCOMES, predictions // 2), eager=True)
    outcomes = {"id": map(filled_id, numbers), "outcome": table["churn"][numbers % table.height]}
    server.call("POST", "/v1/models/churn/outcomes", content=pl.DataFrame(outcomes).write_csv())
    assert server.call("GET", "/v1/models?limit=1")["total"] == _MODELS


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
