"""Which rows a version was fitted on, as keyed hashes that are kept outside its bundle.

Rows are hashed as the version's own schema reads them, so the order and spelling of a later file
do not matter. The arithmetic is spelt out here because stored hashes must outlive any library.
"""

import hashlib
import io
import math
import secrets
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from riskline.context import Context
from riskline.database import lock, read_state, write_state
from riskline.predictions.entries import MAX_RECORD_ID_LENGTH
from riskline_models.cells import LARGEST
from riskline_models.encoding import Encoder
from riskline_models.numeric import Mask
from riskline_models.preparation.columns import as_text, is_filled
from riskline_models.schema import Schema

Hashes = NDArray[np.uint64]

_KEY = "seen_rows_key"
_ROWS_AT_ONCE = 1 << 17
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MOST_PARTS = 4
_MOSTLY = 0.9
_MOST_CHANCE = 0.3
_ERRORS_BEYOND_CHANCE = 4


class _View(msgspec.Struct):
    """The rows as some of their fields show them."""

    columns: list[int]
    hashes: bytes
    chance: float
    """How often a new row matches by accident. At 0, every match counts."""


class SeenRows(msgspec.Struct):
    ids: bytes
    views: list[_View]
    is_named: bool
    """The rows had ids, so they are not known by parts of their fields."""
    is_complete: bool = True
    """False where the version was also fitted elsewhere, on rows that are not known here."""

    def plus(self, more: "SeenRows") -> "SeenRows":
        is_named = self.is_named or more.is_named
        return SeenRows(self.ids + more.ids, self.views + more.views, is_named, self.is_complete)


UNKNOWN = SeenRows(b"", [], is_named=False, is_complete=False)


@dataclass(frozen=True)
class RowHasher:
    schema: Schema
    key: bytes

    def remember(self, frame: pl.DataFrame) -> SeenRows:
        ids, has_id = self._ids(frame)
        is_named = bool(has_id.mean() >= _MOSTLY)
        subsets = [self._all, *([] if is_named else self._parts())]
        whole, *parts = self._rows(frame, subsets)
        distinct = np.unique(whole, return_index=True)[1]
        views = [_View(self._all, _packed(whole), _chance(whole) if is_named else 0.0)]
        for columns, hashes in zip(subsets[1:], parts, strict=True):
            if (chance := _chance(hashes[distinct])) <= _MOST_CHANCE:
                views.append(_View(columns, _packed(hashes), chance))
        return SeenRows(_packed(ids[has_id]), views, is_named)

    def recognise(self, seen: SeenRows, frame: pl.DataFrame, id_column: str | None = None) -> Mask:
        """Mark the rows that were seen. `id_column` serves where the schema's is not there."""
        ids, has_id = self._ids(frame, id_column)
        found: Mask = has_id & _is_among(ids, seen.ids)
        all_hashes = self._rows(frame, [view.columns for view in seen.views])
        for view, hashes in zip(seen.views, all_hashes, strict=True):
            matches, others = _is_among(hashes, view.hashes), ~found
            expected = view.chance * others.sum()
            is_anonymous = view.columns == self._all and has_id.mean() < _MOSTLY
            most_accidents = expected + _ERRORS_BEYOND_CHANCE * math.sqrt(2 * expected)
            if is_anonymous or matches[others].sum() > most_accidents:
                found = found | matches
        return found

    def can_tell(self, seen: SeenRows, frame: pl.DataFrame, id_column: str | None = None) -> bool:
        """Whether a row that is not recognised is new, and not an old one brought up to date."""
        ids = self._id_series(frame, id_column)
        has_ids = ids is not None and is_filled(ids).sum() >= _MOSTLY * frame.height
        return seen.is_complete and (has_ids or not seen.is_named)

    @property
    def _all(self) -> list[int]:
        return list(range(len(self.schema.fields)))

    def _parts(self) -> Iterator[list[int]]:
        """Numbers move between exports, so a row without an id is also known by some of them."""
        moving = [place for place, field in enumerate(self.schema.fields) if field.type != "level"]
        count = min(len(moving), _MOST_PARTS)
        groups = [frozenset(moving[start::count]) for start in range(count)]
        for left_out in dict.fromkeys([*groups, *(frozenset(moving) - group for group in groups)]):
            if 0 < len(left_out) < len(self._all):
                yield [place for place in self._all if place not in left_out]

    def _rows(self, frame: pl.DataFrame, subsets: list[list[int]]) -> Hashes:
        encoder = Encoder(self.schema)
        sources = encoder.match(tuple(frame.columns))[0]
        fields = frame.select(key for name in self.schema.names for key in sources.get(name, []))
        sums = np.zeros((len(subsets), frame.height), np.uint64)
        for start in range(0, fields.height if subsets else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            given = encoder.encode_frame(fields[rows]).given
            # Single precision, because a spreadsheet keeps fewer digits than a database.
            cells = np.where(np.abs(given) < LARGEST, np.clip(given, -1e38, 1e38), np.inf) + 0.0
            mixed = _mix(cells.astype("<f4").view("<u4").astype(np.uint64) + np.uint64(1))
            for total, columns in zip(sums, subsets, strict=True):
                total[rows] = mixed[:, columns].sum(axis=1)
        return self._keyed(sums)

    def _id_series(self, frame: pl.DataFrame, other: str | None) -> pl.Series | None:
        sources = Encoder(self.schema).match(tuple(frame.columns))[0]
        name = sources.get(self.schema.id_column or "", [other])[0]
        return frame.get_column(name, default=None) if name else None

    def _ids(self, frame: pl.DataFrame, other: str | None = None) -> tuple[Hashes, Mask]:
        sums = np.zeros(frame.height, np.uint64)
        if (ids := self._id_series(frame, other)) is None:
            return sums, np.zeros(frame.height, bool)
        texts = as_text(ids).str.to_lowercase().str.strip_suffix(".0")
        texts = texts.str.strip_chars_start("0").str.head(MAX_RECORD_ID_LENGTH).fill_null("")
        for start in range(0, frame.height, _ROWS_AT_ONCE):
            piece = np.array(texts.slice(start, _ROWS_AT_ONCE).cast(pl.Binary).to_list(), "S")
            words = piece.astype(f"S{8 * math.ceil(piece.itemsize / 8)}").view("<u8")
            sums[start : start + len(piece)] = _mix(words.reshape(len(piece), -1)).sum(axis=1)
        return self._keyed(sums), is_filled(ids).to_numpy()

    def _keyed(self, sums: Hashes) -> Hashes:
        """AES serves as a keyed hash of each number: without the key no guess can be tested."""
        blocks = np.zeros((sums.size, 2), "<u8")
        blocks[:, 0] = sums.ravel()
        cipher = Cipher(algorithms.AES(self.key), modes.ECB()).encryptor()
        return np.frombuffer(cipher.update(blocks.tobytes()), "<u8")[::2].reshape(sums.shape)


def _mix(words: Hashes) -> Hashes:
    """Scramble each word by its column, with SplitMix64's steps. Padding of 0 stays 0."""
    odd = np.arange(1, 2 * words.shape[1], 2, dtype=np.uint64)
    mixed: Hashes = np.multiply(words, odd * _GOLDEN)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed ^ (mixed >> np.uint64(31))) * odd


def _packed(hashes: Hashes) -> bytes:
    return np.sort(hashes).astype("<u8").tobytes()


def _chance(hashes: Hashes) -> float:
    """A new row finds a twin as often as these rows do; plus one so that it is not 0."""
    return float((pl.Series(hashes).is_duplicated().sum() + 1) / len(hashes))


def _is_among(hashes: Hashes, packed: bytes) -> Mask:
    known = pl.Series(np.frombuffer(packed, "<u8"))
    return pl.Series(hashes).is_in(known.implode()).to_numpy()


def hasher_for(context: Context, schema: Schema) -> RowHasher:
    with context.database.write() as session:
        lock(session, _KEY)
        if (key := read_state(session, _KEY)) is None:
            write_state(session, _KEY, key := secrets.token_hex(16))
    return RowHasher(schema, bytes.fromhex(key))


def store_seen(context: Context, seen: SeenRows) -> str:
    content = msgspec.msgpack.encode(seen)
    file = f"bundles/{hashlib.sha256(content).hexdigest()}.seen"
    context.storage.put(file, io.BytesIO(content))
    return file


def load_seen(context: Context, file: str | None) -> SeenRows:
    if file is None:
        return UNKNOWN
    return msgspec.msgpack.decode(b"".join(context.storage.chunks(file)), type=SeenRows)
