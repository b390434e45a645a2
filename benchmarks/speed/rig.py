"""What the measurements share: tables, servers, load, and the rows that they report."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from sqlalchemy import func, select

from benchmarks.data import SETS, SHARED, DataSet
from benchmarks.speed import peers
from riskline.context import Context
from riskline.predictions.tables import inbox
from riskline.settings import Settings
from riskline.starters.sources import starter_recipe, starter_table
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table
from tests.server import Server, eventually

ROUNDS = int(os.environ.get("ROUNDS", 3))
SECONDS = int(os.environ.get("SECONDS_PER_ROUND", 5))
_PEER_TRAINING_ROWS = 20_000


class Row(NamedTuple):
    work: str
    ours: str
    beside: str = ""
    ratio: float | None = None


class Load(NamedTuple):
    rate: float
    median_ms: float
    p99_ms: float


@dataclass
class Target:
    url: str
    bodies: Sequence[Any]
    connections: int = 16
    server: Server | None = None
    """Set for Riskline: its key is sent, and its worker catches up before the next run."""
    lags: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> int:
        """Large requests get less, since indexing them takes several times as long again."""
        return SECONDS if self.connections != 2 else max(SECONDS // 2, 1)

    def run(self, seconds: int | None = None) -> Load:
        seconds = seconds or self.seconds
        key = ["-H", f"Authorization: Bearer {self.server.key}"] if self.server else []
        script = Path(__file__).with_name("load.lua")
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(f"{json.dumps(body)}\n" for body in self.bodies)
            file.flush()
            load = ["-t1", f"-c{self.connections}", f"-d{seconds}s", "--timeout", "20s"]
            output = subprocess.check_output(
                ["wrk", *load, *key, "-s", script, self.url, "--", file.name]
            )
        figures = json.loads(output.splitlines()[-1])
        if figures.pop("failed"):
            raise RuntimeError(f"Requests to {self.url} failed.")
        if self.server:
            self.lags.append(timed(lambda: wait_for_indexing(self.server)))
        return Load(**figures)


def interleave(*targets: Target, rounds: int = ROUNDS) -> list[Load]:
    """Load each target in turn, after a warm-up, and return each one's medians over the rounds."""
    for target in targets:
        target.run(1)
        target.lags.clear()
    loads = [[target.run() for target in targets] for _ in range(rounds)]
    return [
        Load(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*loads, strict=True)
    ]


def wait_for_indexing(server: Server) -> None:
    context = Context(Settings(**server.settings))

    def is_empty() -> bool:
        with context.inbox.read() as session:
            return not session.scalar(select(func.count()).select_from(inbox))

    eventually(is_empty, 900)
    context.close()


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_seconds(action: Callable[[], object], runs: int = ROUNDS) -> float:
    return statistics.median(timed(action) for _ in range(runs))


def run_measured(*command: object) -> tuple[float, float]:
    """Run a command; return its seconds and its peak megabytes."""
    with tempfile.NamedTemporaryFile("r") as figures:
        line = ["time", "-f", "%e %M", "-o", figures.name, *map(str, command)]
        subprocess.run(line, check=True, capture_output=True)
        seconds, kilobytes = map(float, figures.read().split())
    return seconds, kilobytes / 1024


@contextmanager
def folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="riskline-speed-") as name:
        yield Path(name)


@contextmanager
def riskline(*arguments: str, **settings: Any) -> Iterator[Server]:
    """Serve with the defaults: keys, validation, the durable log and a worker."""
    with folder() as root, Server(root / "home", *arguments, **settings) as server:
        server.predict("churn", records("churn")[0])
        wait_for_indexing(server)
        time.sleep(4)  # The worker is still importing for its jobs.
        yield server


def native(server: Server, name: str, batches: Sequence[Any], connections: int = 16) -> Target:
    bodies = [{"records": batch} for batch in batches]
    return Target(f"{server.url}/v1/models/{name}/predict", bodies, connections, server)


def columns_of(name: str) -> DataSet | Recipe:
    """Return what names the target and the identifier, of a public table or else a starter."""
    return SETS.get(name) or starter_recipe(name)


@cache
def table(name: str) -> pl.DataFrame:
    """Return the complete rows, with their target: the peers take no gaps."""
    rows = (
        read_table(SETS[name].path).frame if name in SETS else starter_table(name, SHARED / "data")
    )
    rows = rows.drop(columns_of(name).id_column or [], strict=False)
    return rows.drop_nulls().sample(fraction=1, shuffle=True, seed=0)


@cache
def records(name: str, count: int = 5_000) -> list[dict[str, Any]]:
    rows = table(name).drop(columns_of(name).target).head(count)
    return [{"id": f"record-{row}", **record} for row, record in enumerate(rows.to_dicts())]


def batches(name: str, size: int) -> list[list[dict[str, Any]]]:
    rows = records(name)
    return [
        rows[start : start + size]
        for start in range(0, min(len(rows) - size + 1, size * 1_000), size)
    ]


def peer_table(name: str) -> Path:
    peers.FOLDER.mkdir(exist_ok=True)
    path = peers.FOLDER / f"{name}.csv"
    table(name).head(_PEER_TRAINING_ROWS).write_csv(path)
    return path


@cache
def peer_model(name: str, kind: str) -> Path:
    model = peers.FOLDER / "models" / f"{name}-{kind}"
    peers.run("onnx", "fit_pipeline.py", peer_table(name), columns_of(name).target, kind, model)
    return model
