"""JSON, JSON Lines and lists of records."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from types import NoneType
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskline_models.errors import LimitError, TableError
from riskline_models.numeric import kernel
from riskline_models.tables import numbers
from riskline_models.tables.layout import column_names, without_empty_rows
from riskline_models.tables.options import MAX_JSON_DEPTH, MAX_JSON_OBJECT_BYTES
from riskline_models.tables.source import Chunk, Source, check_density, check_width, tidy

# The parser holds the GIL, so it gets little at a time.
_PIECE_BYTES = 128 << 10
_CHUNK_RECORDS = 20_000
_SPACE = re.compile(r"[\s,]*")
_QUOTE, _BACKSLASH, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\[]{}'
_TOO_DEEP = f"The JSON is past the limit of {MAX_JSON_DEPTH} levels of nesting: flatten it."


def read_chunks(source: Source) -> Iterator[Chunk]:
    source.notes["format"] = "Read as JSON."
    yield from from_records(chain.from_iterable(_parse(source.text())), source.notes)


def from_records(records: Iterable[Any], notes: dict[str, str]) -> Iterator[Chunk]:
    """A chunk has the keys of its own records and of all those before."""
    keys: dict[str, None] = {}
    height = cells = 0
    records = iter(records)
    while batch := list(islice(records, _CHUNK_RECORDS)):
        if set(map(type, batch)) != {dict}:
            row = height + 1 + [type(record) is dict for record in batch].index(False)
            raise TableError(f'Record {row:,} is not an object such as {{"age": 52}}.')
        cells += sum(map(len, batch))
        columns = dict(_columns(batch, keys, height, cells))
        rows = pl.int_range(height + 1, height + len(batch) + 1, eager=True)
        height += len(batch)
        if keys:
            gaps = pl.Series(dtype=pl.String).clear(len(batch))
            named = zip(column_names(list(keys), notes), keys, strict=True)
            frame = pl.DataFrame({name: columns.get(key, gaps) for name, key in named})
            yield without_empty_rows(tidy(Chunk(frame, rows)))


def _columns(
    records: list[dict[str, Any]], keys: dict[str, None], above: int, cells: int
) -> Iterator[tuple[str, pl.Series]]:
    """Yield columns of text; the members of nested objects are named `outer.inner`."""
    stack = [("", records, 1)]
    while stack:
        prefix, records, depth = stack.pop(0)
        if depth > MAX_JSON_DEPTH:
            raise LimitError(_TOO_DEEP)
        own = dict.fromkeys(chain.from_iterable(records))
        width = len(keys.keys() | {f"{prefix}{key}" for key in own}) + len(stack)
        check_width(width)
        check_density((above + len(records)) * width, 50 * cells)
        for key in own:
            values = [record.get(key) for record in records]
            kinds = set(map(type, values)) - {NoneType}
            if dict in kinds:
                inner = [value if type(value) is dict else {} for value in values]
                stack.append((f"{prefix}{key}.", inner, depth + 1))
                if kinds == {dict}:
                    continue
                values = [None if type(value) is dict else value for value in values]
            keys[f"{prefix}{key}"] = None
            yield f"{prefix}{key}", _as_text(values, kinds)


def _as_text(values: list[Any], kinds: set[type]) -> pl.Series:
    try:
        if kinds <= {str}:
            return pl.Series(values, dtype=pl.String)
        texts = pl.Series(
            [None if value is None else _spell(value) for value in values], dtype=pl.String
        )
    except UnicodeError:
        raise TableError("The JSON has half of a surrogate pair: export it again.") from None
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    if float not in kinds:
        return texts
    is_stored = pl.Series([type(value) is float for value in values])
    return numbers.spell_stored(texts).zip_with(is_stored, texts)


def _spell(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, bool | list) else str(value)


def _parse(blocks: Iterator[bytes]) -> Iterator[list[Any]]:
    """Yield the records of one list, or of a run of objects, a few at a time."""
    pieces = (
        block[start : start + _PIECE_BYTES]
        for block in blocks
        for start in range(0, len(block), _PIECE_BYTES)
    )
    first = next((piece.lstrip() for piece in pieces if piece.strip()), b"")
    in_list = first.startswith(b"[")
    state = np.zeros(4, np.int64)
    pending, count = bytearray(), 0
    held: list[Any] = []
    for piece in chain([first], pieces):
        cut = _scan(np.frombuffer(piece, np.uint8), int(in_list), state)
        if state[3] > MAX_JSON_DEPTH:
            raise LimitError(_TOO_DEEP)
        pending += piece[:cut]
        if cut:
            yield held
            text = pending.decode()
            held = _values(text[1:] if in_list and not count else text, count)
            count += len(held)
            pending.clear()
        pending += piece[cut:]
        if len(pending) > MAX_JSON_OBJECT_BYTES:
            raise LimitError(
                f"One JSON object is past the limit of {MAX_JSON_OBJECT_BYTES >> 20} MB: send a "
                "plain list of records, or JSON Lines."
            )
    if b"".join(pending.split()).strip(b",") not in ((b"]", b"[]") if in_list else (b"",)):
        raise TableError(
            f"The JSON is cut short or is not a list of objects, after {count:,} records."
        )
    yield _unwrap(held[0]) if count == 1 and not in_list else held


def _values(text: str, before: int) -> list[Any]:
    decoder, at = json.JSONDecoder(), 0
    values: list[Any] = []
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, space.end())
        except ValueError as error:
            cause = getattr(error, "msg", "A number is too long")
            row = before + len(values) + 1
            raise TableError(f"Record {row:,} is not valid JSON: {cause}.") from None
        values.append(value)
    return values


def _unwrap(document: Any) -> list[Any]:
    """Find the records in a file that is one object: it may hold them, or be the only one."""
    if not isinstance(document, dict):
        return [document]
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and _all(list, rows):
        if any(len(row) != len(names) for row in rows):
            raise TableError('The rows in "data" must each be as long as "columns".')
        names = column_names(list(map(str, names)), {})
        return [dict(zip(names, row, strict=True)) for row in rows]
    members = list(document.values())
    lists = [member for member in members if isinstance(member, list) and _all(dict, member)]
    if len(lists) == 1:
        return lists[0]
    if lists:
        raise TableError("The JSON holds several lists of records: send one of them.")
    if _all(dict, members) and all(member.keys() == members[0].keys() for member in members):
        # Either records by id, or columns by row number as pandas writes them.
        if not all(label.isdecimal() for label in members[0]):
            return members
        members = [[member[label] for label in members[0]] for member in members]
    if _all(list, members) and len(set(map(len, members))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*members, strict=True)]
    return [document]


def _all(kind: type, values: list[Any]) -> bool:
    return set(map(type, values)) == {kind}


@kernel
def _scan(piece: NDArray[np.uint8], level: int, state: NDArray[np.int64]) -> int:
    """Return the end of the last value that closes to `level`, and carry the state on."""
    depth, in_text, is_escaped, deepest = state[0], state[1], state[2], state[3]
    cut = 0
    for at in range(len(piece)):
        byte = piece[at]
        if is_escaped:
            is_escaped = 0
        elif byte == _QUOTE:
            in_text = 1 - in_text
        elif in_text:
            is_escaped = 1 if byte == _BACKSLASH else 0
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            depth += 1
            deepest = max(deepest, depth)
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            depth -= 1
            cut = at + 1 if depth == level else cut
    state[0], state[1], state[2], state[3] = depth, in_text, is_escaped, deepest
    return cut
