"""Predictions over HTTP, beside other servers."""

import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.data import SETS
from benchmarks.speed import peers
from benchmarks.speed.rig import (
    Load,
    Row,
    Target,
    batches,
    interleave,
    native,
    peer_model,
    peer_table,
    riskline,
)
from tests.postgres import Postgres

_PEER_KINDS = {"churn": "forest", "preterm": "linear", "cardio": "linear"}
_BATCH = 1_000
_MLSERVER_ROUNDS = 7
"""Its rate varies most from round to round."""


def _requests(load: Load) -> str:
    return f"{load.rate:,.0f}/s, p99 {load.p99_ms:.1f} ms"


def _rows(load: Load) -> str:
    return f"{load.rate * _BATCH:,.0f} rows/s"


_SIZES = ((1, 16, _requests), (_BATCH, 2, _rows))
"""Records a request, connections, and how to show the load."""


def single_records() -> Iterator[Row]:
    with riskline() as server:
        for name, kind in _PEER_KINDS.items():
            bodies = batches(name, 1)
            with peers.uvicorn("onnx_server:app", peer_model(name, kind)) as url:
                target = native(server, name, bodies)
                ours, theirs = interleave(target, Target(url, bodies))
            beside = f"FastAPI + ONNX Runtime, {kind}: {_requests(theirs)}"
            yield Row(f"Single records, `{name}`", _requests(ours), beside, ours.rate / theirs.rate)
    yield _lag("single records", target)


def large_requests() -> Iterator[Row]:
    with riskline() as server:
        for name, kind in _PEER_KINDS.items():
            bodies = batches(name, _BATCH)
            with peers.uvicorn("onnx_server:app", peer_model(name, kind)) as url:
                target = native(server, name, bodies, 2)
                ours, theirs = interleave(target, Target(url, bodies, 2))
            beside = f"FastAPI + ONNX Runtime, {kind}: {_rows(theirs)}"
            yield Row(
                f"1,000 records a request, `{name}`", _rows(ours), beside, ours.rate / theirs.rate
            )
    yield _lag("1,000-record requests", target)


def other_tables() -> Iterator[Row]:
    """No starter comes from these, and the serving code was not tuned on them."""
    with riskline() as server:
        for name, method, kind in (
            ("cell2cell", "ppforest", "forest"),
            ("framingham", "logistic", "linear"),
        ):
            recipe = {"target": SETS[name].target, "method": method, "promote": "always"}
            server.train(name, dataset=server.upload(peer_table(name)), **recipe)
            with peers.uvicorn("onnx_server:app", peer_model(name, kind)) as url:
                for size, connections, show in _SIZES:
                    bodies = batches(name, size)
                    target = native(server, name, bodies, connections)
                    ours, theirs = interleave(target, Target(url, bodies, connections))
                    work = f"`{method}` on {name}, {size:,} a request"
                    beside = f"FastAPI + ONNX Runtime, {kind}: {show(theirs)}"
                    yield Row(work, show(ours), beside, ours.rate / theirs.rate)


def _lag(load: str, target: Target) -> Row:
    work = f"Indexing catches up after {target.seconds} s of {load} at full load"
    return Row(work, f"{statistics.median(target.lags):.1f} s")


def mlserver() -> Iterator[Row]:
    bodies = batches("churn", 1)
    tensors = [_as_tensors(batch) for batch in bodies]
    with riskline() as server, peers.mlserver(peer_model("churn", "forest") / "batching") as url:
        v2 = Target(f"{server.url}/v2/models/churn/infer", tensors, server=server)
        ours, ours_v2, theirs = interleave(
            native(server, "churn", bodies), v2, Target(url, tensors), rounds=_MLSERVER_ROUNDS
        )
    beside = f"MLServer, adaptive batching: {_requests(theirs)}"
    yield Row("Single records, `churn`", _requests(ours), beside, ours.rate / theirs.rate)
    yield Row("Single V2 requests, `churn`", _requests(ours_v2), beside, ours_v2.rate / theirs.rate)


def _as_tensors(records: list[dict[str, Any]]) -> dict[str, Any]:
    def tensor(name: str) -> dict[str, Any]:
        data = [record[name] for record in records]
        column = {"name": name, "shape": [len(data)], "data": data}
        if isinstance(data[0], str):
            return column | {"datatype": "BYTES", "parameters": {"content_type": "str"}}
        return column | {"datatype": "FP64"}

    names = (name for name in records[0] if name != "id")
    return {"parameters": {"content_type": "pd"}, "inputs": [tensor(name) for name in names]}


def floors() -> Iterator[Row]:
    single, large = batches("churn", 1), batches("churn", _BATCH)
    with (
        riskline() as server,
        peers.uvicorn("floor_server:app") as floor,
        peers.uvicorn("onnx_server:app", peer_model("churn", "forest")) as onnx,
    ):
        ours, bare = interleave(native(server, "churn", single), Target(floor, single))
        beside = f"bare ASGI, parsing alone: {_requests(bare)}"
        yield Row("Floor: single records", _requests(ours), beside, ours.rate / bare.rate)
        ours, bare = interleave(native(server, "churn", large, 2), Target(floor, large, 2))
        beside = f"bare ASGI, parsing alone: {_rows(bare)}"
        yield Row("Floor: 1,000 records a request", _rows(ours), beside, ours.rate / bare.rate)
        ours, theirs = interleave(native(server, "churn", single, 1), Target(onnx, single, 1))
    beside = f"FastAPI + ONNX Runtime, which logs nothing: {theirs.median_ms:.2f} ms"
    ratio = theirs.median_ms / ours.median_ms
    yield Row("Median latency with one client", f"{ours.median_ms:.2f} ms", beside, ratio)


def postgres() -> Iterator[Row]:
    cluster = Postgres()
    try:
        with riskline(database_url=cluster.create_database()) as remote, riskline() as local:
            for size, connections, show in _SIZES:
                bodies = batches("churn", size)
                targets = (
                    native(server, "churn", bodies, connections) for server in (remote, local)
                )
                ours, sqlite = interleave(*targets)
                work = f"Postgres on the same cores, {size:,} a request"
                yield Row(work, show(ours), f"SQLite: {show(sqlite)}", ours.rate / sqlite.rate)
    finally:
        cluster.remove()
