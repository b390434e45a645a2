"""What a logged prediction costs in disk, and how fast a worker indexes the log."""

import tempfile
import time
from pathlib import Path

import polars as pl
import psutil
from sqlalchemy import text

from riskline.database import Database
from tests.postgres import Postgres
from tests.server import EXAMPLE_TABLE, Server, eventually

_REQUESTS, _RECORDS = 100, 1_000
_SQLITE_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_POSTGRES_SIZE = "SELECT pg_database_size(current_database()) - pg_total_relation_size('inbox')"


def measure(server: Server, url: str | None) -> str:
    database = Database(url or f"sqlite:///{server.home}/registry.db")

    def size() -> int:
        with database.read() as session:
            return session.scalar(text(_POSTGRES_SIZE if url else _SQLITE_SIZE))

    table, before = pl.read_csv(EXAMPLE_TABLE, infer_schema=False), size()
    for request in range(_REQUESTS):
        records = table.sample(_RECORDS, seed=request)
        records = records.with_columns(customer_id=pl.col("customer_id") + f"-{request}")
        server.predict("churn", *records.to_dicts())
    with server.spawn("worker") as process:
        try:
            eventually(lambda: "worker_started" in server.log_file.read_text())
            worker, started = psutil.Process(process.pid), time.perf_counter()
            spent = sum(worker.cpu_times()[:2])
            eventually(lambda: not server.metric("riskline_log_lag_seconds"), seconds=900)
            seconds, spent = time.perf_counter() - started, sum(worker.cpu_times()[:2]) - spent
        finally:
            process.terminate()
    count = _REQUESTS * _RECORDS
    figures = ((size() - before) / count, count / seconds, spent / count * 1e6)
    return " | ".join(f"{figure:,.0f}" for figure in figures)


if __name__ == "__main__":
    print("| Database | Bytes a prediction | Indexed a second | Worker's CPU, µs each |")
    print("|---|---|---|---|")
    postgres = Postgres()
    try:
        for name, address in (("SQLite", None), ("Postgres", postgres.create_database())):
            with (
                tempfile.TemporaryDirectory() as folder,
                Server(Path(folder, "home"), "--no-worker", database_url=address) as running,
            ):
                print(f"| {name} | {measure(running, address)} |", flush=True)
    finally:
        postgres.remove()
