"""A version's training distribution, and logged records counted in the same bins."""

import math
import zlib
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.predictions.entries import Block
from riskline.registry.tables import Version
from riskline_models.cells import Flag
from riskline_models.encoding import Encoder
from riskline_models.evaluation.distribution import Histogram, count_bins
from riskline_models.numeric import Floats, Integers
from riskline_models.schema import Schema

_SKETCH = 1_024
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)
_CHANCE_OF_TWINS = 1e-4
_REFERENCES_KEPT = 256


@dataclass(frozen=True)
class Rows:
    """Records ready to be counted: a column for each field, and then one for the probability."""

    values: Floats
    broken: np.ndarray[Any, Any]
    hashes: np.ndarray[Any, Any]

    def take(self, rows: Any) -> "Rows":
        return Rows(self.values[rows], self.broken[rows], self.hashes[rows])


class Reference:
    """Counts are one vector, so that periods add up.

    It holds each field's bins, gaps and refused values, the same for the probability, and a
    sketch of how often records repeat.
    """

    def __init__(self, version: Version) -> None:
        self.schema = Schema.model_validate(version.schema)
        self._encoder = Encoder(self.schema)
        self.histograms = _histograms(self.schema, version.report)
        """One for each field and the last for the probability, or none at all."""
        sizes = (len(histogram["shares"]) + 2 for histogram in self.histograms)
        self.places = [slice(*span) for span in pairwise(accumulate(sizes, initial=0))]
        twins = math.prod(map(_chance_of_a_tie, self.histograms[:-1]))
        self._twins_are_repeats = twins < _CHANCE_OF_TWINS

    def prepare(self, block: Block) -> Rows:
        checked = self._encoder.check(block.given, block.as_of, [])
        values = np.column_stack([checked.values, block.probabilities])
        broken = np.zeros(values.shape, bool)
        broken[:, :-1] = (block.flags >= Flag.ABSENT) & (block.flags != Flag.CRUCIAL_GAP)
        # Without an id, equal inputs mean one record, unless chance often makes them equal.
        keys = (
            record_id.encode() if record_id else row if self._twins_are_repeats else id.encode()
            for record_id, id, row in zip(block.record_ids, block.ids, block.given, strict=True)
        )
        hashes = np.fromiter(map(zlib.crc32, keys), np.uint64, len(values)) * _MIXERS[0]
        return Rows(values, broken, (hashes ^ (hashes >> 32)) * _MIXERS[1] >> 32)

    def count(self, rows: Rows) -> Integers:
        parts = []
        broken = rows.broken.sum(axis=0).tolist()
        for histogram, column, refused in zip(self.histograms, rows.values.T, broken, strict=False):
            counts = count_bins(histogram, column)
            counts[-1] -= refused  # A refused value looks like a gap.
            parts += [counts, [refused]]
        signed = np.bincount((rows.hashes % (2 * _SKETCH)).astype(np.int64), minlength=2 * _SKETCH)
        return np.concatenate([*parts, signed[:_SKETCH] - signed[_SKETCH:]]).astype(np.int64)


def independent_records(counts: Integers, records: Any) -> Floats:
    """Return how many independent records the counts are worth, given that some repeat.

    With record r sent w(r) times, that is Kish's (sum of w)^2 / (sum of w^2). Each record adds +1
    or -1 to one cell of the sketch, whose squares estimate the divisor to about 4%.
    """
    squares = np.square(counts[..., -_SKETCH:], dtype=float).sum(axis=-1)
    records = np.asarray(records, float)
    return np.asarray(records**2 / np.maximum(np.maximum(squares, records), 1))


def unpack(counts: bytes) -> Integers:
    return np.frombuffer(counts, np.int64)


class References:
    def __init__(self, context: Context) -> None:
        self._by_file: dict[str, Reference] = {}

    def find(self, session: Session, model: str, number: int) -> Reference | None:
        """Return None for a version that has been deleted."""
        which = Version.model == model, Version.number == number
        if (file := session.scalar(select(Version.file).where(*which))) is None:
            return None
        if (reference := self._by_file.get(file)) is None:
            if len(self._by_file) >= _REFERENCES_KEPT:
                self._by_file.clear()
            reference = self._by_file[file] = Reference(session.get_one(Version, (model, number)))
        return reference


def _histograms(schema: Schema, report: dict[str, Any]) -> list[Histogram]:
    """An imported bundle's report may hold anything, and must not stop the log's indexing."""
    try:
        distribution = report["distribution"]
        found = [*(distribution["fields"][name] for name in schema.names), distribution["score"]]
        for histogram, codes in zip(found, (*schema.code_counts, 0), strict=True):
            counts = count_bins(histogram, np.arange(codes + 0.0))
            shares = np.array([*histogram["shares"], histogram["gaps"]], float)
            fits = len(counts) == len(shares) and len(histogram.get("levels", ())) == codes
            if not (
                fits and shares.min() >= 0 and 0.99 < shares.sum() < 1.01 and histogram["rows"] > 0
            ):
                return []
    except (KeyError, TypeError, ValueError):
        return []
    return found


def _chance_of_a_tie(histogram: Histogram) -> float:
    is_spread = len(histogram.get("edges", ())) >= 8
    return 0.02 if is_spread else float(np.square([*histogram["shares"], histogram["gaps"]]).sum())
