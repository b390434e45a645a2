"""CSV and its kin.

polars wants strict RFC 4180 and pads a short row without a word. So one compiled pass first settles
quotes, padding and line ends, and counts each row's cells; polars then builds the columns.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskline_models.errors import TableError
from riskline_models.numeric import Integers, kernel
from riskline_models.tables import layout
from riskline_models.tables.options import MAX_CELL_LENGTH, MAX_COLUMNS
from riskline_models.tables.source import CHUNK_CELLS, Chunk, Source, check_width, long_cell, tidy

# Where two fit equally, the first wins: commas also stand inside numbers and names.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "pipes", ",": "commas"}

_CELL_END, _ROW_END = 0x1F, 0x1E
_TAB, _LINE_FEED, _RETURN, _SPACE, _QUOTE = b'\t\n\r "'
_FIRST_NOT_ASCII = 0x80
_LONE_CELLS = 100
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t;|,])"?[\r\n]', re.IGNORECASE)


class _Rows(NamedTuple):
    """The rows that are not blank, with control characters between cells and no quoting."""

    text: NDArray[np.uint8]
    numbers: NDArray[np.int64]
    cells: NDArray[np.int64]
    filled: NDArray[np.int64]
    """The position of the last cell that is not empty, from 1."""
    used: int
    """How many bytes of the input these rows took."""
    last: int
    """The number of the last row passed, blank or not."""
    is_overlong: bool
    """The next row has a cell that is too long."""
    width: int
    """How many cells the row that is not finished has so far."""

    def as_lists(self) -> dict[int, list[str]]:
        lines = self.text.tobytes().decode().split(chr(_ROW_END))
        rows = zip(self.numbers.tolist(), lines, strict=False)
        return {number: line.split(chr(_CELL_END)) for number, line in rows}


def read_chunks(source: Source) -> Iterator[Chunk]:
    blocks = source.text()
    start = next(blocks, b"")
    if start[:1000].count(0) > len(start[:1000]) / 3:
        raise TableError("The file is not a table, or is UTF-16 with no mark: save it as UTF-8.")
    source.separator = separator = _find_separator(start + b"\n")
    source.notes["format"] = f"Read as text separated by {SEPARATORS[separator]}."
    pending, rest = start, chain(blocks, [b"\n"])
    while len((head := _split(pending, separator, 0, layout.HEAD_ROWS)).cells) < layout.HEAD_ROWS:
        _check_limits(head)
        if (block := next(rest, None)) is None:
            _check_ended(pending[head.used :], head.last)
            break
        pending += block
        if len(pending) > 20 * len(start):  # Very long or blank rows: these are enough.
            head = _split(pending, separator, 0, layout.HEAD_ROWS)
            break
    check_width(int(head.filled.max(initial=0)))
    header = layout.find_header(head.as_lists(), source)
    yield from layout.clean(_body(pending, rest, separator, header, head), header, source)


def _body(
    pending: bytes, blocks: Iterator[bytes], separator: str, header: layout.Header, head: _Rows
) -> Iterator[Chunk]:
    width, last, shape = len(header.names), 0, _Shape(header, head, separator)
    first_line = chr(_CELL_END).join(map(str, range(width))).encode() + bytes([_ROW_END])
    for block in chain([b""], blocks, [None]):
        pending += block or b""
        while True:
            rows = _split(pending, separator, last, CHUNK_CELLS // width)
            pending, last = pending[rows.used :], rows.last
            is_data = rows.numbers > header.end
            shape.check(rows.numbers[is_data], rows.cells[is_data], rows.filled[is_data])
            _check_limits(rows)
            if is_data.any():
                frame = pl.read_csv(
                    first_line + rows.text.data,
                    separator=chr(_CELL_END),
                    eol_char=chr(_ROW_END),
                    quote_char=None,
                    infer_schema=False,
                    truncate_ragged_lines=True,
                )
                frame.columns = header.names
                skipped = int(is_data.argmax())
                chunk = Chunk(frame[skipped:], pl.Series(rows.numbers[skipped:]))
                yield chunk if rows.text.max() < _FIRST_NOT_ASCII else tidy(chunk)
            # A small chunk costs nearly as much as a full one, so a short rest waits for more.
            is_short = block is not None and len(pending) < rows.used
            if is_short or len(rows.cells) < CHUNK_CELLS // width:
                break
    _check_ended(pending, last)


class _Shape:
    """Refuses rows whose values may have slipped into other columns."""

    def __init__(self, header: layout.Header, head: _Rows, separator: str) -> None:
        below = Counter(head.cells[(head.numbers > header.end) & (head.filled > 1)].tolist())
        self._width, self._separator = len(header.cells), separator
        # Some exports end every row but the header with a separator.
        self._most = max([self._width, *(cells for cells, _ in below.most_common(1))])
        self._least = max(position for position, cell in enumerate(header.cells, 1) if cell)
        self._lone: list[tuple[int, int]] = []

    def check(self, numbers: Integers, cells: Integers, filled: Integers) -> None:
        is_ragged = (filled > self._width) | (cells > self._most) | (cells < self._least)
        # A few lines of one cell may be remarks, if no record follows them.
        records = np.flatnonzero(~is_ragged | (filled > 1))
        end = records[-1] + 1 if len(records) else 0
        ragged = [(numbers[row], cells[row]) for row in np.flatnonzero(is_ragged[:end])[:1]]
        ragged = self._lone + ragged if end else []
        self._lone += zip(numbers[end:].tolist(), cells[end:].tolist(), strict=True)
        if ragged or len(self._lone) > _LONE_CELLS:
            number, count = (ragged or self._lone)[0]
            raise TableError(
                f"Row {number:,} has {count} cell{'s' * int(count > 1)} and the header has "
                f"{self._least}, so its values may be in the wrong columns. Look for a missing "
                f"cell, a file cut short, or line breaks or {SEPARATORS[self._separator]} in a "
                "value without quotes."
            )


def _check_limits(rows: _Rows) -> None:
    if rows.is_overlong:
        raise long_cell(rows.last + 1)
    check_width(rows.width if rows.width > 4 * MAX_COLUMNS else 0)


def _check_ended(rest: bytes, last: int) -> None:
    if rest:
        raise TableError(
            f"Row {last + 1:,} opens a quotation mark that is not closed at the end of its cell. "
            'Inside quotes, write a quotation mark twice: "5"" tall".'
        )


def _find_separator(start: bytes) -> str:
    if declared := _SEPARATOR_LINE.match(start):
        return declared[1].decode()

    def agreeing_rows(separator: str) -> int:
        cells = _split(start, separator, 0, layout.HEAD_ROWS).cells
        return max(Counter(cells[cells > 1].tolist()).values(), default=0)

    best = max(SEPARATORS, key=agreeing_rows)
    return best if agreeing_rows(best) else ","


def _split(block: bytes, separator: str, last: int, max_rows: int) -> _Rows:
    text, counts = np.empty(len(block), np.uint8), np.empty((3, max_rows), np.int64)
    rows, size, used, last, is_overlong, width = _split_rows(
        np.frombuffer(block, np.uint8), ord(separator), last, text, counts
    )
    numbers, cells, filled = counts[:, :rows]
    return _Rows(text[:size], numbers, cells, filled, used, last, is_overlong, width)


@kernel
def _split_rows(
    block: NDArray[np.uint8],
    separator: int,
    last: int,
    text: NDArray[np.uint8],
    counts: NDArray[np.int64],
) -> tuple[int, int, int, int, bool, int]:
    """Copy whole rows to `text`, which never needs more room than `block` has."""
    at = used = size = kept = rows = cells = filled = 0
    end = len(block)
    while at < end and rows < counts.shape[1]:
        start, origin = size, at
        while at < end and block[at] == _SPACE:
            at += 1
        if at < end and block[at] == _QUOTE:
            at += 1
            has_break = False
            while at < end:
                byte = block[at]
                at += 1
                if byte == _QUOTE:
                    if at == end or block[at] != _QUOTE:
                        break
                    at += 1
                has_break |= byte == _LINE_FEED
                if byte > _SPACE or (size > start and byte in (_SPACE, _TAB, _LINE_FEED)):
                    text[size] = byte
                    size += 1
            while at < end and block[at] == _SPACE and has_break:
                at += 1
            # Two stray quotes, rows apart, must not swallow the rows between them.
            if has_break and at < end and block[at] >= _SPACE and block[at] != separator:
                return rows, kept, used, last, end - origin > MAX_CELL_LENGTH, cells
        while at < end:
            byte = block[np.uintp(at)]
            if byte == separator:
                break
            if byte >= _SPACE or (byte == _TAB and size > start):
                text[np.uintp(size)] = byte
                size += 1
            elif byte in (_LINE_FEED, _RETURN):
                break
            at += 1
        while size > start and text[size - 1] <= _SPACE:
            size -= 1
        if at - origin > 2 * MAX_CELL_LENGTH or size - start > MAX_CELL_LENGTH:
            return rows, kept, used, last, True, cells
        if at == end or (at + 1 == end and block[at] == _RETURN):
            break
        cells += 1
        filled = cells if size > start else filled
        ends_row = block[at] != separator
        text[size] = _ROW_END if ends_row else _CELL_END
        size += 1
        at += 2 if block[at] == _RETURN and block[at + 1] == _LINE_FEED else 1
        if ends_row:
            last += 1
            if filled:
                counts[0, rows], counts[1, rows], counts[2, rows] = last, cells, filled
                rows, kept = rows + 1, size
            size, used, cells, filled = kept, at, 0, 0
    return rows, kept, used, last, False, cells
