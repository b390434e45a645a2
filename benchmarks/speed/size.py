"""Starting, and what many models, a long log and a long run do to a server."""

import os
import time
from collections.abc import Iterator

import psutil

from benchmarks.filling import fill_log
from benchmarks.speed.rig import (
    Row,
    batches,
    folder,
    interleave,
    median_seconds,
    native,
    records,
    riskline,
    run_measured,
    table,
    timed,
)
from riskline.context import Context
from riskline.settings import Settings
from tests.server import EXAMPLE_TABLE, RISKLINE, Server

_MODELS = 200
_LOGGED = 10_000_000
_SOAK_MINUTES = int(os.environ.get("SOAK_MINUTES", 10))


def _megabytes(server: Server) -> float:
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def _first_prediction(server: Server) -> float:
    record = records("churn")[0]
    return timed(lambda: server.start().predict("churn", record))


def _restart(server: Server) -> float:
    server.stop()
    return _first_prediction(server)


def starting() -> Iterator[Row]:
    yield Row(
        "`riskline --help`", f"{median_seconds(lambda: run_measured(RISKLINE, '--help')):.2f} s"
    )
    with riskline() as server:
        seconds = sorted(_restart(server) for _ in range(3))[1]
        for name in ("churn", "preterm", "cardio"):
            server.predict(name, records(name)[0])
        yield Row("Restart to the first prediction", f"{seconds:.2f} s")
        yield Row("Memory of the API with the starters", f"{_megabytes(server):.0f} MB")


def first_start() -> Iterator[Row]:
    with folder() as root:
        server = Server(root / "home")
        server.environment["NUMBA_CACHE_DIR"] = str(root / "empty")
        try:
            yield Row(
                "First start after an install, compiling", f"{_first_prediction(server):.1f} s"
            )
            seconds = timed(lambda: server.train("churn", dataset=server.upload(EXAMPLE_TABLE)))
            yield Row("Upload and train `churn` at once after that, compiling", f"{seconds:.1f} s")
        finally:
            server.stop()


def many_models() -> Iterator[Row]:
    with riskline() as few, riskline() as many:
        bundle = many.admin.get("/v1/models/churn/versions/1/bundle").content
        for _ in range(_MODELS - 3):
            many.add_model(bundle)
        restart = _restart(many)
        time.sleep(5)
        bodies = batches("churn", 1)
        ours, base = interleave(native(many, "churn", bodies), native(few, "churn", bodies))
        figures = f"{ours.rate:,.0f}/s, {_megabytes(many):.0f} MB, restart {restart:.1f} s"
    yield Row(
        f"{_MODELS} models loaded", figures, f"3 models: {base.rate:,.0f}/s", ours.rate / base.rate
    )


def full_log() -> Iterator[Row]:
    with riskline() as empty, riskline() as full:
        context = Context(Settings(**full.settings))
        fill_log(context, "churn", table("churn"), _LOGGED)
        context.close()
        stored = (full.home / "registry.db").stat().st_size / _LOGGED
        bodies = batches("churn", 1)
        ours, base = interleave(native(full, "churn", bodies), native(empty, "churn", bodies))
        monitoring = median_seconds(lambda: full.call("GET", "/v1/models/churn/monitoring"))
    work = f"Single records with {_LOGGED:,} in the log"
    yield Row(
        work, f"{ours.rate:,.0f}/s", f"an empty log: {base.rate:,.0f}/s", ours.rate / base.rate
    )
    yield Row("Stored for each of those, with indexes", f"{stored:.0f} bytes")
    yield Row("A monitoring query over them", f"{monitoring:.2f} s")


def soak() -> Iterator[Row]:
    with riskline() as server:
        target, readings, rates = native(server, "churn", batches("churn", 1)), [], []
        for _ in range(_SOAK_MINUTES):
            rates.append(target.run(60).rate)
            readings.append(_megabytes(server))
    memory = f"{readings[0]:.0f} MB after the first minute, {readings[-1]:.0f} MB after the last"
    yield Row(
        f"{_SOAK_MINUTES} minutes at full load", memory, f"{min(rates):,.0f} to {max(rates):,.0f}/s"
    )
