"""Logging a batch job's records once, however many attempts the job takes."""

import hashlib
from dataclasses import replace

from riskline.jobs.running import RunningJob
from riskline.predictions.entries import Entry, create_entry
from riskline.predictions.inbox import append_now
from riskline.predictions.lookup import is_logged
from riskline_models.encoding import Encoded
from riskline_models.numeric import Floats

NOTED = "entries"
"""In a job's payload: the id of each entry that an attempt began to log, by place and content."""

_CELLS_PER_ENTRY = 1 << 16
"""Under SQLite a request waits for the commit before its own, so each is kept short."""


class BatchLog:
    def __init__(self, running: RunningJob, version: int) -> None:
        self._running, self._version = running, version
        self._noted: dict[str, str] = dict(running.job.payload.get(NOTED, {}))
        self._place = 0

    def add(self, encoded: Encoded, probabilities: Floats) -> list[str]:
        """Log a chunk, and return its prediction ids."""
        context, job = self._running.context, self._running.job
        step, entries, new = _CELLS_PER_ENTRY // encoded.given.shape[1], [], []
        for start in range(0, len(probabilities), step):
            rows = slice(start, start + step)
            piece = _cut(encoded, rows)
            entry = create_entry(
                job.model, self._version, job.created_by, "batch", piece, probabilities[rows]
            )
            name = self._name(entry)
            if (earlier := self._noted.get(name)) and is_logged(context, earlier):
                entry.id = earlier
            else:
                self._noted[name] = entry.id
                new.append(entry)
            entries.append(entry)
        self._running.update(payload=job.payload | {NOTED: self._noted})
        for entry in new:
            append_now(context, entry)
        return [id for entry in entries for id in entry.prediction_ids()]

    def _name(self, entry: Entry) -> str:
        """An attempt on another day may give other probabilities, which are then new ones."""
        self._place += 1
        return f"{self._place}-{hashlib.sha256(entry.probabilities).hexdigest()[:12]}"


def _cut(encoded: Encoded, rows: slice) -> Encoded:
    places = enumerate(range(rows.start, rows.stop)) if encoded.texts else ()
    return replace(
        encoded,
        given=encoded.given[rows],
        flags=encoded.flags[rows],
        ids=encoded.ids[rows],
        as_of=encoded.as_of[rows] if len(encoded.as_of) > 1 else encoded.as_of,
        texts={place: encoded.texts[row] for place, row in places if row in encoded.texts},
    )
