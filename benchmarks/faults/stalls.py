"""How long predictions take while the same machine does heavy work."""

import http.client
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from tests.server import unique
from tests.service.customers import RECIPE, RECORD, customers

_RATE = 100
_IDLE_SECONDS = 4
_REPEATS = 3
_UPLOAD_ROWS, _TRAINING_ROWS = 5_000_000, 200_000


def stalls(rig):
    file, part = rig.folder / "large.csv", customers(_TRAINING_ROWS)
    with file.open("wb") as out:
        for number in range(_UPLOAD_ROWS // _TRAINING_ROWS):
            renamed = part.with_columns(customer=f"{number}-" + part["customer"])
            renamed.write_csv(out, include_header=not number)
        os.fsync(out.fileno())  # Or the client's own file would be flushed in mid-measurement.
    dataset = rig.api.upload(part)
    rig.api.predict(rig.model, RECORD)

    def upload():
        with file.open("rb") as content:
            rig.api.call("POST", "/v1/datasets", 201, content=content, timeout=900)

    def train():
        rig.api.train(unique("large"), **RECIPE | {"dataset": dataset, "method": "boosting"})

    works = {
        "idle": lambda: time.sleep(_IDLE_SECONDS),
        f"a {file.stat().st_size / 1e6:.0f} MB upload": upload,
        "training": train,
    }
    return "; ".join(f"{name}: {_timed(rig, work)}" for name, work in works.items())


def _timed(rig, work):
    """Each request is timed from when it was due, so a stall counts against all that it delays."""
    connection = http.client.HTTPConnection("127.0.0.1", rig.api.port)
    api, body = psutil.Process(rig.api.process.pid), json.dumps(RECORD).encode()
    waits, memory, due = [], 0, time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(lambda: [work() for _ in range(_REPEATS)])
        while not working.done():
            time.sleep(max(0, (due := due + 1 / _RATE) - time.perf_counter()))
            path = f"/v1/models/{rig.model}/predict"
            connection.request("POST", path, body, {"X-API-Key": rig.api.key})
            response = connection.getresponse()
            assert (response.status, bool(response.read())) == (200, True)
            waits.append(time.perf_counter() - due)
            memory = max(memory, api.memory_info().rss)
        working.result()
    p99, worst = np.quantile(waits, [0.99, 1]) * 1e3
    return f"p99 {p99:.1f} ms, worst {worst:.0f} ms, API {memory / 1e6:.0f} MB"
