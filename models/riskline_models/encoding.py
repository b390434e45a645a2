"""Check records or a table against a schema and encode them, for training and scoring alike."""

import difflib
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import chain, cycle
from operator import call, getitem, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskline_models.cells import (
    ABSENT,
    ABSENT_MARK,
    LARGEST,
    UNDATED_MARK,
    UNREADABLE_MARK,
    Flag,
    describe,
    read_date_cell,
    reader_for,
)
from riskline_models.clean_records import CleanRecord, cells_of, create_record_types, unread_value
from riskline_models.numeric import Floats, kernel
from riskline_models.rules import Flags, apply_rules, rule_of
from riskline_models.schema import AS_OF, Field, Schema
from riskline_models.spelling import EPOCH, name_key

if TYPE_CHECKING:
    import polars as pl

Record = Mapping[str, Any]
_Picker = Callable[[Record], Sequence[Any]]

_KEPT_TEXT = 200
_FEW_LEVELS = 64
_COMPARED_KEYS = 200
_AS_OF_PLACE = -1
"""Among the look-alikes, which go by column, the place of the one for `as_of`."""
_DAY_LIKE = re.compile(r"\d{8}|\d+[-/. ]\w+[-/., ]+\d+|[A-Za-z]{3,}\.? \d+,? \d+")
_SNAPSHOT_KEYS = ("asofdate", "snapshotdate", "indexdate")


class Finding(NamedTuple):
    """A warning or an error about one field of one record."""

    field: str
    detail: str


@dataclass(slots=True)
class Encoded:
    """A checked batch. Matrices have a row for each record and a column for each field."""

    encoder: "Encoder"
    given: Floats
    """Numbers, level codes and days since 1970, as they came: see `Encoder.decode`."""
    values: Floats
    """What a scorer takes: within the training range, and NaN for a gap."""
    flags: Flags
    worst: int
    """The highest flag in the batch."""
    ids: list[Any]
    as_of: Floats
    """Days since 1970: one for the batch, or one for each record."""
    texts: dict[int, dict[int, str]]
    """By row and column, the values that no number can stand for."""
    look_alikes: dict[int, dict[int, str]]

    @property
    def refused(self) -> NDArray[np.bool_]:
        return np.asarray(self.flags.max(axis=1, initial=0) >= Flag.ABSENT)

    def findings(self, row: int) -> tuple[list[Finding], list[Finding]]:
        """Return a record's warnings and its errors."""
        return self.encoder.findings(self.flags[row].tobytes(), self.look_alikes.get(row))

    def inputs(self, row: int) -> dict[str, Any]:
        return self.encoder.decode(self.given[row], self.texts.get(row, {}))


class Encoder:
    """Applies one schema. `aliases` maps other names, such as a CRM's, to field names."""

    def __init__(self, schema: Schema, aliases: Mapping[str, str] | None = None) -> None:
        self.schema = schema
        self._names = schema.names
        self._id_name = schema.id_column or "id"
        self._readers = [reader_for(field) for field in schema.fields]
        self._rules = np.array([rule_of(field) for field in schema.fields])
        self._pick = _picker(self._names)
        self._as_of_names = schema.as_of_names
        known = [*self._names, self._id_name, *self._as_of_names]
        shared = {key for key, count in Counter(map(name_key, set(known))).items() if count > 1}
        self._exact = frozenset(known)
        self._by_key = (
            {"id": self._id_name}
            | {name_key(alias): name for alias, name in (aliases or {}).items()}
            | {name_key(name): name for name in known if name_key(name) not in shared}
        )
        self._match = lru_cache(maxsize=64)(self.match)
        self._picker_for = lru_cache(maxsize=64)(self._create_picker)
        self._detail = lru_cache(maxsize=None)(self._describe)

    def encode_records(
        self, records: Sequence[Record], *, allow_missing: bool = False, as_of: date | None = None
    ) -> Encoded:
        look_alikes: dict[int, dict[int, str]] = {}
        try:
            rows = list(map(self._pick, records))
        except KeyError:
            rows = [self._row(record, row, look_alikes) for row, record in enumerate(records)]
        try:
            given = self._read(rows)
        except TypeError:  # A list or an object stands where a level belongs.
            given = self._read([_flatten(row) for row in rows])
            given[[[isinstance(cell, list | dict) for cell in row] for row in rows]] = np.inf
        ids = self._side_column(records, self._id_name)
        days = np.array([_day(as_of)])
        if self._as_of_names:
            days = self._record_days(records, as_of, look_alikes)
        encoded = self.check(given, days, ids, allow_missing=allow_missing)
        if encoded.worst >= Flag.RARE_LEVEL:
            encoded.look_alikes = look_alikes
            _keep_texts(encoded, rows, getitem)
        return encoded

    def clean_record_types(self) -> list[type[CleanRecord]]:
        id_keys = [self._id_name]
        if self._id_name != "id" and self._id_name in self.match(("id",))[0]:
            id_keys.append("id")  # Unless a field or an alias is spelt like it.
        return create_record_types(self.schema, id_keys)

    def encode_clean(
        self,
        records: Sequence[CleanRecord],
        *,
        allow_missing: bool = False,
        as_of: date | None = None,
    ) -> Encoded:
        """Like `encode_records`, for records of one of the `clean_record_types`."""
        given, ids = cells_of(records, self._readers)
        encoded = self.check(given, np.array([_day(as_of)]), ids, allow_missing=allow_missing)
        if encoded.worst >= Flag.RARE_LEVEL:
            _keep_texts(encoded, records, unread_value)
        return encoded

    def encode_frame(
        self,
        frame: "pl.DataFrame",
        *,
        allow_missing: bool = False,
        as_of: date | None = None,
        today: date | None = None,
    ) -> Encoded:
        """Unlike `as_of`, `today` never stands in for a day that a row fails to give."""
        sources, look_alikes = self.match(tuple(frame.columns))
        given = np.empty((frame.height, len(self._names)))
        for column, name in enumerate(self._names):
            given[:, column] = (
                self._read_series(frame[sources[name][0]], column)
                if name in sources
                else ABSENT_MARK
            )
            for key in sources.get(name, [])[1:]:
                first, other = given[:, column], self._read_series(frame[key], column)
                first[(first != other) & ~(np.isnan(first) & np.isnan(other))] = UNREADABLE_MARK
        ids = [None] * frame.height
        if self._id_name in sources:
            ids = frame[sources[self._id_name][0]].to_list()
        dating = self._dating_keys(sources)
        alike = look_alikes.get(_AS_OF_PLACE)
        tries = bool(dating or (alike and _holds_days(frame[alike])))
        days = np.array([_fallback_day(tries, as_of, today)])
        for key in reversed(dating):
            own = read_distinct(frame[key], read_date_cell)
            days = np.where(np.isnan(own), days, own)
        encoded = self.check(given, days, ids, allow_missing=allow_missing)
        if encoded.worst >= Flag.RARE_LEVEL:
            if look_alikes:
                encoded.look_alikes = dict.fromkeys(range(frame.height), look_alikes)
            needs_text = _needs_text(encoded.flags)
            for column in np.flatnonzero(needs_text.any(axis=0)).tolist():
                rows = np.flatnonzero(needs_text[:, column])
                cells = frame[sources[self._names[column]][0]].gather(rows)
                for row, cell in zip(rows.tolist(), cells, strict=True):
                    encoded.texts.setdefault(row, {})[column] = str(cell)[:_KEPT_TEXT]
        return encoded

    def check(
        self, given: Floats, as_of: Floats, ids: list[Any], *, allow_missing: bool = False
    ) -> Encoded:
        """Apply the schema's rules to cells that have been read."""
        values, flags = np.empty(given.shape), np.empty(given.shape, np.uint8)
        worst = apply_rules(given, as_of, self._rules, allow_missing, values, flags)
        return Encoded(self, given, values, flags, worst, ids, as_of, {}, {})

    def match(self, keys: tuple[str, ...]) -> tuple[dict[str, list[str]], dict[int, str]]:
        """Return the keys that spell each name, best first, and look-alikes of absent fields."""
        sources: dict[str, list[str]] = {key: [key] for key in keys if key in self._exact}
        exact, spare = set(sources), []
        # A plain `id` is the identifier only where the model's own column is not there.
        for key in sorted(set(keys) - exact, key=lambda key: (name_key(key) == "id", key)):
            name = self._by_key.get(name_key(key))
            if name is None:
                spare.append(key)
            elif name not in exact:
                sources.setdefault(name, []).append(key)
        candidates = {name_key(key): key for key in spare[:_COMPARED_KEYS] if len(key) < _KEPT_TEXT}
        look_alikes = {
            column: candidates[close[0]]
            for column, name in enumerate(self._names)
            if name not in sources
            and (close := difflib.get_close_matches(name_key(name), candidates, n=1, cutoff=0.7))
        }
        if self._as_of_names and not self._dating_keys(sources):
            # Stricter than for a field, since without it the record would be accepted.
            alike = [key for key in _SNAPSHOT_KEYS if key in candidates]
            for name in self._as_of_names:
                alike += difflib.get_close_matches(name_key(name), candidates, n=1, cutoff=0.8)
            look_alikes |= {_AS_OF_PLACE: candidates[alike[0]]} if alike else {}
        return sources, look_alikes

    def findings(
        self, flags: bytes, look_alikes: Mapping[int, str] | None = None
    ) -> tuple[list[Finding], list[Finding]]:
        """Put one record's flags into words: its warnings and its errors."""
        warnings: list[Finding] = []
        errors: list[Finding] = []
        for column, flag in enumerate(flags):
            if not flag:
                continue
            finding = self._detail(column, flag)
            if flag == Flag.ABSENT and look_alikes and column in look_alikes:
                hint = f'is missing; is "{look_alikes[column]}" a misspelling of it?'
                finding = Finding(finding.field, f"{finding.field} {hint}")
            elif flag == Flag.UNDATED and look_alikes and _AS_OF_PLACE in look_alikes:
                hint = (
                    f"is measured from {self._as_of_names[0]}, which is missing; if "
                    f'"{look_alikes[_AS_OF_PLACE]}" stands for it, rename that, and otherwise give '
                    "the option as_of"
                )
                finding = Finding(finding.field, f"{finding.field} {hint}")
            (errors if flag >= Flag.ABSENT else warnings).append(finding)
        return warnings, errors

    def decode(self, given: Floats, texts: Mapping[int, str]) -> dict[str, Any]:
        """Turn one row of `Encoded.given` back into a record, in the schema's spelling."""
        cells = enumerate(zip(self.schema.fields, given.tolist(), strict=True))
        return {
            field.name: texts[column] if column in texts else _spell(field, cell)
            for column, (field, cell) in cells
            if cell != ABSENT_MARK
        }

    def _describe(self, column: int, flag: int) -> Finding:
        field = self.schema.fields[column]
        rule = describe(field, Flag(flag), self.schema.as_of_column or AS_OF)
        return Finding(field.name, f"{field.name} {rule}")

    def _dating_keys(self, sources: Mapping[str, list[str]]) -> list[str]:
        return [key for name in self._as_of_names for key in sources.get(name, ())]

    def _record_days(
        self, records: Sequence[Record], as_of: date | None, look_alikes: dict[int, dict[int, str]]
    ) -> Floats:
        days = np.empty(len(records))
        for row, record in enumerate(records):
            sources, look_alikes[row] = self._match(tuple(record))
            dating = self._dating_keys(sources)
            own = (day for key in dating if not math.isnan(day := read_date_cell(record[key])))
            alike = look_alikes[row].get(_AS_OF_PLACE)
            tries = bool(dating or (alike and _DAY_LIKE.search(str(record[alike]))))
            days[row] = next(own, _fallback_day(tries, as_of))
        return days

    def _row(
        self, record: Record, row: int, look_alikes: dict[int, dict[int, str]]
    ) -> Sequence[Any]:
        pick, look_alikes[row] = self._picker_for(tuple(record))
        return pick(record)

    def _create_picker(self, keys: tuple[str, ...]) -> tuple[_Picker, dict[int, str]]:
        sources, look_alikes = self._match(keys)
        spellings = [sources.get(name, []) for name in self._names]
        if all(len(own) == 1 for own in spellings):
            return _picker([own[0] for own in spellings]), look_alikes
        return lambda record: [_agreed(record, own) for own in spellings], look_alikes

    def _read(self, rows: Sequence[Iterable[Any]]) -> Floats:
        cells = map(call, cycle(self._readers), chain.from_iterable(rows))
        width = len(self._names)
        return np.fromiter(cells, np.float64, len(rows) * width).reshape(-1, width)

    def _side_column(self, records: Sequence[Record], name: str) -> list[Any]:
        try:
            return [record[name] for record in records]
        except KeyError:
            spellings = (self._match(tuple(record))[0].get(name) for record in records)
            return [keys and row[keys[0]] for row, keys in zip(records, spellings, strict=True)]

    def _read_series(self, series: "pl.Series", column: int) -> Floats:
        import polars as pl

        field = self.schema.fields[column]
        if series.dtype.is_nested():
            return np.where(series.is_null().to_numpy(), np.nan, UNREADABLE_MARK)
        # Most files spell levels as the schema does.
        if 0 < len(field.levels) <= _FEW_LEVELS and series.dtype == pl.String:
            codes = np.full(len(series), np.nan)
            known = pl.Series(field.levels).hash().to_numpy()
            if _find_codes(series.hash().to_numpy(), known, codes) == series.count():
                return codes
        if field.type == "number" and field.percent_decimals is None and series.dtype.is_numeric():
            numbers = series.cast(float).to_numpy()
            return np.where(np.abs(numbers) >= LARGEST, UNREADABLE_MARK, numbers)
        return read_distinct(series, self._readers[column])


def read_distinct(
    series: "pl.Series", read: Callable[[Any], float], distinct: "pl.Series | None" = None
) -> Floats:
    """Read a column by reading each of its values once. Null becomes NaN."""
    distinct = series.drop_nulls().unique() if distinct is None else distinct
    if distinct.is_empty():
        return np.full(len(series), np.nan)
    cells = np.fromiter(map(read, distinct.to_list()), np.float64, len(distinct))
    return series.replace_strict(distinct, cells, default=None).to_numpy()


def _picker(keys: list[str]) -> _Picker:
    # With one key itemgetter returns a bare value.
    return itemgetter(*keys) if len(keys) > 1 else lambda record: (record[keys[0]],)


def _agreed(record: Record, keys: list[str]) -> Any:
    """Two spellings of one name that hold different values are unreadable together."""
    value = record[keys[0]] if keys else ABSENT
    if len(keys) > 1 and any(record[key] != value for key in keys):
        return [record[key] for key in keys]
    return value


def _flatten(row: Iterable[Any]) -> list[Any]:
    return [None if isinstance(cell, list | dict) else cell for cell in row]


def _keep_texts(encoded: Encoded, rows: Sequence[Any], value: Callable[[Any, int], Any]) -> None:
    for row, column in np.argwhere(_needs_text(encoded.flags)).tolist():
        encoded.texts.setdefault(row, {})[column] = str(value(rows[row], column))[:_KEPT_TEXT]


def _needs_text(flags: Flags) -> NDArray[np.bool_]:
    return np.isin(flags, (Flag.RARE_LEVEL, Flag.UNREADABLE, Flag.UNKNOWN_LEVEL))


def _day(as_of: date | None) -> float:
    return time.time() // 86_400 if as_of is None else float(as_of.toordinal() - EPOCH)


def _holds_days(series: "pl.Series") -> bool:
    """A file's spare columns are still text, in any spelling of dates."""
    return any(_DAY_LIKE.search(str(cell)) for cell in series.drop_nulls().head(_COMPARED_KEYS))


def _fallback_day(tries_own: bool, as_of: date | None, today: date | None = None) -> float:
    """A record that tries to give its own day may be old, so today is no safe guess for it."""
    return UNDATED_MARK if as_of is None and tries_own else _day(as_of or today)


def _spell(field: Field, cell: float) -> Any:
    if not np.isfinite(cell):
        return None
    if field.type == "level":
        return field.levels[int(cell)] if 0 <= cell < len(field.levels) else None
    if field.type == "date":
        return date.fromordinal(int(cell) + EPOCH).isoformat()
    return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell


@kernel
def _find_codes(hashes: NDArray[np.uint64], known: NDArray[np.uint64], codes: Floats) -> int:
    """Return how many cells are levels. Hashes of 64 bits compare in a third of the time."""
    found = 0
    for code in range(len(known)):
        for row in range(len(hashes)):
            is_level = hashes[row] == known[code]
            codes[row] = code if is_level else codes[row]
            found += is_level
    return found
