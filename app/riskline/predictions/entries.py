"""The packed form in which a request's predictions are logged."""

import os
import re
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from riskline_models.cells import Flag
from riskline_models.encoding import Encoded
from riskline_models.numeric import Floats
from riskline_models.rules import Flags

MAX_RECORD_ID_LENGTH = 255

_TIME_DIGITS = 13
_ROW_DIGITS = 4
_LARGE = 255
_FEW_CELLS = 1_024
_TEXT_TYPES = frozenset({str, type(None)})
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")
_encode = msgspec.msgpack.Encoder().encode


class Entry(msgspec.Struct, array_like=True, gc=False):
    """A request, or a piece of a file. Arrays are those of `Encoded`, as bytes."""

    id: str
    model: str
    version: int
    key: str
    source: str
    record_ids: list[str | None]
    as_of: bytes
    large_cells: bytes
    """The cells of `Encoded.given` that `small_cells` does not hold."""
    flags: bytes
    probabilities: bytes
    """NaN where no probability was served."""
    texts: dict[int, dict[int, str]]
    small_cells: bytes = b""
    """A byte for each cell, or empty if all are large. Most cells are codes or small counts."""

    def pack(self) -> bytes:
        return _encode(self)

    def prediction_ids(self) -> list[str]:
        return list(map(self.id.__add__, _row_marks(len(self.record_ids))))

    def erase(self, rows: list[int]) -> None:
        """Leave rows neither served nor refused. They keep their places, which are in the ids."""
        count = len(self.record_ids)

        def filled(content: bytes, dtype: type[np.generic], value: float) -> bytes:
            matrix = np.frombuffer(content, dtype).reshape(count, -1).copy()
            matrix[rows] = value
            return matrix.tobytes()

        given = _join_cells([self]).reshape(count, -1)
        given[rows] = 0
        self.small_cells, self.large_cells = _split_cells(given)
        self.flags = filled(self.flags, np.uint8, 0)
        self.probabilities = filled(self.probabilities, np.float64, np.nan)
        if len(self.as_of) == len(self.probabilities):
            self.as_of = filled(self.as_of, np.float64, 0)
        for row in rows:
            self.record_ids[row] = None
            self.texts.pop(row, None)


def _split_cells(given: Floats) -> tuple[bytes, bytes]:
    """This halves the bytes that a large request waits for, and keeps every value."""
    if given.size < _FEW_CELLS:
        return b"", given.tobytes()
    with np.errstate(invalid="ignore"):
        small = given.astype(np.uint8)
    small |= (small != given) * np.uint8(_LARGE)
    return small.tobytes(), given.compress((small == _LARGE).ravel()).tobytes()


def _join_cells(entries: list[Entry]) -> Floats:
    marks = (entry.small_cells or bytes([_LARGE]) * len(entry.flags) for entry in entries)
    cells = np.frombuffer(b"".join(marks), np.uint8).astype(np.float64)
    cells[cells == _LARGE] = np.frombuffer(b"".join(entry.large_cells for entry in entries))
    return cells


@lru_cache(16)
def _row_marks(rows: int) -> list[str]:
    return [f"{row:04x}" for row in range(rows)]


_decode = msgspec.msgpack.Decoder(list[Entry]).decode


def join_packed(packed: Iterable[bytes]) -> bytes:
    return _encode(list(map(msgspec.Raw, packed)))


def unpack_entries(joined: bytes) -> list[Entry]:
    return _decode(joined)


class _Clock:
    """Makes ids from the microsecond and a mark of this process, never the same twice."""

    def __init__(self) -> None:
        self._last = 0
        self._lock = threading.Lock()

    def next_id(self) -> str:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns() // 1_000)
            return f"{self._last:013x}{_mark_of(os.getpid())}"


@lru_cache(1)
def _mark_of(_process: int) -> str:
    """Jobs are forked, and must not inherit one."""
    return secrets.token_hex(4)


_clock = _Clock()


def first_id_at(seconds: float) -> str:
    """Return a text that sorts before the ids made from this moment on, and after earlier ones."""
    return f"{min(max(round(seconds * 1e6), 0), 16**_TIME_DIGITS - 1):013x}"


def entry_id_of(prediction_id: str) -> str:
    return prediction_id[:-_ROW_DIGITS]


def record_key(record_id: Any) -> str | None:
    """Spell an identifier one way, whether it came as 7, 7.0, "7.0" or " 7"."""
    if type(record_id) is not str:
        if record_id is None or record_id != record_id:
            return None
        is_whole = isinstance(record_id, float) and record_id.is_integer()
        record_id = str(int(record_id) if is_whole else record_id)
    text: str = record_id.replace("\0", "").strip()
    if text.endswith(".0") and _WHOLE_NUMBER.fullmatch(text[:-2]):
        text = text[:-2]
    return text[:MAX_RECORD_ID_LENGTH] or None


def record_spellings(key: str) -> list[str]:
    """Return how stored text may spell a key: an export writes 7.0 once its column has a gap."""
    return [key, f"{key}.0"] if _WHOLE_NUMBER.fullmatch(key) else [key]


def may_hold(joined: bytes, text: str) -> bool:
    """Say whether packed entries are worth unpacking in a search for a name or a record's key."""
    return text.encode() in joined.replace(b"\0", b"")  # Entries hold ids as they were sent.


def create_entry(
    model: str, version: int, key: str, source: str, encoded: Encoded, probabilities: Floats
) -> Entry:
    ids = encoded.ids
    small_cells, large_cells = _split_cells(encoded.given)
    return Entry(
        _clock.next_id(),
        model,
        version,
        key,
        source,
        ids if _TEXT_TYPES.issuperset(map(type, ids)) else list(map(record_key, ids)),
        encoded.as_of.tobytes(),
        large_cells,
        encoded.flags.tobytes(),
        probabilities.tobytes(),
        encoded.texts,
        small_cells,
    )


@dataclass(frozen=True)
class Block:
    """The logged records of one version, as columns."""

    model: str
    version: int
    ids: list[str]
    record_ids: list[str | None]
    keys: list[str]
    sources: list[str]
    texts: list[dict[int, str] | None]
    at: Floats
    as_of: Floats
    given: Floats
    flags: Flags
    probabilities: Floats
    """NaN for a refused record."""

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield the values of `Prediction`'s columns, in their order."""
        count = len(self.ids)
        flags, probabilities = _row_bytes(self.flags), self.probabilities.astype(object)
        flags[~self.flags.any(axis=1)] = probabilities[np.isnan(self.probabilities)] = None
        return zip(
            self.ids,
            [self.model] * count,
            [self.version] * count,
            self.record_ids,
            self.at.tolist(),
            probabilities.tolist(),
            self.keys,
            self.sources,
            self.as_of.tolist(),
            _row_bytes(self.given).tolist(),
            flags.tolist(),
            [msgspec.json.encode(text) if text else None for text in self.texts],
            strict=True,
        )


def _row_bytes(matrix: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return matrix.view(f"V{matrix.shape[1] * matrix.itemsize}").ravel().astype(object)


def to_blocks(entries: Iterable[Entry]) -> list[Block]:
    by_shape: dict[tuple[str, int, int], list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.record_ids:
            width = len(entry.flags) // len(entry.record_ids)
            by_shape[entry.model, entry.version, width].append(entry)
    return [_to_block(*shape, group) for shape, group in by_shape.items()]


def _to_block(model: str, version: int, width: int, entries: list[Entry]) -> Block:
    sizes = [len(entry.record_ids) for entry in entries]
    flags = np.frombuffer(b"".join(entry.flags for entry in entries), np.uint8).reshape(-1, width)
    probabilities = np.frombuffer(b"".join(entry.probabilities for entry in entries))
    as_of = b"".join(
        entry.as_of * size if len(entry.as_of) == 8 else entry.as_of
        for entry, size in zip(entries, sizes, strict=True)
    )
    # A good record of a failed request was neither served nor refused.
    kept = np.flatnonzero(~np.isnan(probabilities) | (flags.max(axis=1) >= Flag.ABSENT))

    def each_row(values: list[Any]) -> list[Any]:
        return values if len(kept) == len(values) else [values[row] for row in kept.tolist()]

    def each_entry(values: list[Any]) -> Any:
        return np.repeat(np.array(values, object), sizes)[kept]

    return Block(
        model=model,
        version=version,
        ids=each_row([id for entry in entries for id in entry.prediction_ids()]),
        record_ids=each_row([record_key(id) for entry in entries for id in entry.record_ids]),
        keys=each_entry([entry.key for entry in entries]).tolist(),
        sources=each_entry([entry.source for entry in entries]).tolist(),
        texts=each_row([*chain(*(map(e.texts.get, range(len(e.record_ids))) for e in entries))]),
        at=each_entry([int(entry.id[:_TIME_DIGITS], 16) / 1e6 for entry in entries]).astype(float),
        as_of=np.frombuffer(as_of)[kept],
        given=_join_cells(entries).reshape(-1, width)[kept],
        flags=flags[kept],
        probabilities=probabilities[kept],
    )
