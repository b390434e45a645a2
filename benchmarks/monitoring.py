"""How fast outcomes go in, and monitoring answers, with a large log.

python -m benchmarks.monitoring [PREDICTIONS]    by default 10 million, which takes 4 GB
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.data import SHARED
from benchmarks.filling import fill_log, filled_id
from riskline.context import Context
from riskline.monitoring.performance import MOST_CASES
from riskline.settings import Settings
from riskline.starters.sources import starter_recipe, starter_table
from tests.server import Server

_QUERIES = 5


def main(rows: int) -> None:
    table = starter_table("churn", SHARED / "data")
    # The dearest number of labels is one that only just needs no smaller sample.
    labelled = min(rows, int(0.99 * MOST_CASES) * (8 if rows >= 8 * MOST_CASES else 1))
    numbers = pl.int_range(labelled, eager=True)
    outcomes = pl.DataFrame(
        {
            "id": map(filled_id, numbers),
            "outcome": table[starter_recipe("churn").target].gather(numbers % table.height),
        }
    )
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home") as server:
        context = Context(Settings(**server.settings))
        started = time.perf_counter()
        fill_log(context, "churn", table, rows)
        print("| Work | Result |\n|---|---|")
        print(
            f"| Filling the log with {rows:,} predictions | {time.perf_counter() - started:.0f} s |"
        )
        context.close()

        def seconds(method: str, path: str, **request: object) -> float:
            started = time.perf_counter()
            server.call(method, f"/v1/models/churn/{path}", **request)
            return time.perf_counter() - started

        def report_query(work: str, **query: str) -> None:
            runs = [seconds("GET", "monitoring", params=query) for _ in range(_QUERIES)]
            print(f"| {work} | {statistics.median(runs):.2f} s, at worst {max(runs):.2f} s |")

        report_query("Monitoring, without outcomes")
        rate = labelled / seconds("POST", "outcomes", content=outcomes.write_csv())
        print(f"| {labelled:,} outcomes in one file | {rate:,.0f} a second |")
        for size, requests in ((1_000, 10), (1, 100)):
            pieces = outcomes.head(size * requests).iter_slices(size)
            took = sum(seconds("POST", "outcomes", json={"outcomes": p.to_dicts()}) for p in pieces)
            print(f"| Repeats, {size:,} a request | {size * requests / took:,.0f} a second |")
        report_query("Monitoring, with those outcomes")
        report_query("The same, day by day for a year", period="day")
        answer = server.call("GET", "/v1/models/churn/monitoring")
        assert answer["predictions"] + answer["refused"] == rows
        assert answer["performance"]["outcomes"] == labelled


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
