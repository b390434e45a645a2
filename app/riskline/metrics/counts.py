"""What this process has counted.

Only the event loop counts, in plain dictionaries: prometheus_client's locks and label look-ups
would cost a request several times as much. Each process saves its counts every second, and a
scrape adds up the files. Those of ended processes stay, so that no counter ever falls.
"""

import contextlib
import os
import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import numpy as np

from riskline.context import Context
from riskline.database import new_id

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
FOLDER_VARIABLE = "_RISKLINE_METRICS_FOLDER"

Requests = dict[tuple[str, str, int], list[float]]
"""By method, route and status: a count for each bucket and for the rest, then the seconds."""
Records = dict[tuple[str, int, str, str], int]
"""By model, version, source and result."""


class Counts:
    def __init__(self, context: Context) -> None:
        self._requests: Requests = defaultdict(lambda: [0.0] * (len(BUCKETS) + 2))
        self.records: Records = defaultdict(int)
        self._folder = Path(os.environ.get(FOLDER_VARIABLE) or context.scratch.folder())
        self._file = self._folder / f"{new_id()}.counts"
        self._saved = b""
        self._saving = threading.Lock()

    def add_request(self, method: str, route: str, status: int, seconds: float) -> None:
        cells = self._requests[method, route, status]
        cells[bisect_left(BUCKETS, seconds)] += 1
        cells[-1] += seconds

    def save(self) -> None:
        with self._saving, contextlib.suppress(OSError):  # A full disk only delays the figures.
            if (packed := msgspec.msgpack.encode((self._requests, self.records))) != self._saved:
                draft = self._file.with_suffix(".draft")
                draft.write_bytes(packed)
                draft.replace(self._file)
                self._saved = packed

    def totals(self) -> tuple[Requests, Records]:
        self.save()
        shape = tuple[Requests, Records]
        others = [file.read_bytes() for file in self._folder.glob("*.counts") if file != self._file]
        requests: Requests = {}
        records: Counter[tuple[str, int, str, str]] = Counter()
        for packed in (*others, msgspec.msgpack.encode((self._requests, self.records))):
            their_requests, their_records = msgspec.msgpack.decode(packed, type=shape)
            records.update(their_records)
            for labels, cells in their_requests.items():
                requests[labels] = np.add(requests.get(labels, 0), cells).tolist()
        return requests, records
