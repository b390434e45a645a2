"""Where the table is among the rows of a sheet or a CSV file: titles, headers, units and totals."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from riskline_models.errors import TableError
from riskline_models.spelling import is_gap
from riskline_models.tables.source import Chunk, Source

HEAD_ROWS = 120

_HEADER_SEARCH = 15
_FOOTER_ROWS = 10
_FIGURE = re.compile(r"[^\w]{0,3}\d[\d\s.,:/'TZ+-]{0,40}([eE][+-]?\d+)?[^\w]{0,3}")
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
_REMARK = re.compile(r"```|#.*|.*[:(].*|(\S+\s+){2,}\S+", re.DOTALL)


@dataclass(frozen=True)
class Header:
    cells: list[str]
    """As the file has them."""
    names: list[str]
    """Tidy and distinct."""
    end: int
    """The last row above the records."""


def find_header(head: dict[int, list[str]], source: Source) -> Header:
    """Choose among the first rows that are not blank, given by their numbers."""
    if not head:
        raise TableError("The file is empty.")
    number = source.options.header_row or _likely_header(head)
    if number not in head:
        raise TableError(f"header_row is {number}, and that row is empty.")
    cells = head[number]
    below = {later: row for later, row in head.items() if later > number}
    figures = _figure_columns(below.values())
    if not source.options.header_row and _is_record(cells, figures):
        raise TableError(
            f"Row {number} holds values where the column names should be. Add a row of names, or "
            "set header_row to the row that has them."
        )
    if number > min(head):
        source.notes["header"] = f"The header is row {number}; the rows above it were left out."
    if len(below) > 1 and len(cells) > 1 and _is_units(below[min(below)], list(below.values())[1:]):
        number = min(below)
        source.notes["units"] = f"Row {number} holds units and was left out."
    return Header(cells, column_names(cells, source.notes), number)


def _likely_header(head: dict[int, list[str]]) -> int:
    sizes = {number: len(set(row) - {""}) for number, row in head.items()}
    widest = max(sizes.values())
    numbers = [number for number in head if number >= min(n for n in head if 2 * sizes[n] > widest)]
    best = numbers[0]
    # Export details and group names can be nearly as full as the header that follows them.
    for above, number in pairwise(numbers[:_HEADER_SEARCH]):
        row, is_apart = head[number], number > above + 1
        if sizes[number] + is_apart <= sizes[best] or row == head[best]:
            continue
        if all(_is_word(cell) for cell in row if cell):
            figures = _figure_columns(head[later] for later in numbers if later > number)
            if figures and all(column < len(row) and row[column] for column in figures):
                return number
    return best


def _is_word(cell: str) -> bool:
    return not (is_gap(cell) or _FIGURE.fullmatch(cell))


def _figure_columns(rows: Iterable[list[str]]) -> set[int]:
    """Return the columns that hold numbers or dates and nothing else."""
    columns: dict[int, set[str]] = {}
    for row in rows:
        for column, cell in enumerate(row):
            columns.setdefault(column, set()).add(cell)
    return {
        column
        for column, cells in columns.items()
        if any(map(_FIGURE.fullmatch, cells))
        and all(_FIGURE.fullmatch(cell) or is_gap(cell) for cell in cells)
    }


def _is_record(cells: list[str], figures: set[int]) -> bool:
    names = [cells[column] for column in sorted(figures) if column < len(cells) and cells[column]]
    if not names or not all(map(_FIGURE.fullmatch, names)):
        return False
    counts_up = all(a.isdecimal() and b == str(int(a) + 1) for a, b in pairwise(names))
    return not (counts_up and len(names) > 1)


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    words = {column for column, cell in enumerate(row) if not is_gap(cell)}
    if not words:
        return set(row) <= {"", "-"}
    return all(_is_word(row[column]) for column in words) and words <= _figure_columns(below)


def column_names(cells: Sequence[str], notes: dict[str, str]) -> list[str]:
    """Tidy the names, and number the empty and the repeated ones."""
    tidy = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells]
    taken, names = set(tidy), []
    seen: Counter[str] = Counter()
    for position, name in enumerate(tidy, 1):
        base = free = name or unnamed(position)
        if seen[base] or (not name and base in taken):
            while free in taken:
                seen[base] += 1
                free = f"{base} ({seen[base]})"
            notes[f"name {free}"] = f'Another column named "{base}" was read as "{free}".'
        seen[base] = seen[base] or 1
        taken.add(free)
        names.append(free)
    return names


def unnamed(position: int) -> str:
    return f"column_{position}"


def copies_of(name: str, names: Iterable[str]) -> list[str]:
    """Return the names that `column_names` gives to further columns called `name`."""
    return sorted(filter(re.compile(rf"{re.escape(name)} \(\d+\)").fullmatch, names))


def clean(chunks: Iterable[Chunk], header: Header, source: Source) -> Iterator[Chunk]:
    """Leave out empty rows, repeats of the header, and totals or remarks below the table."""
    held, repeats = None, 0
    for chunk in map(without_empty_rows, chunks):
        if is_repeat := _repeats(chunk.frame, header):
            repeats += len(is_repeat)
            source.notes["repeats"] = f"Rows that repeat the header were left out: {repeats:,}."
            others = ~pl.int_range(len(chunk.rows), eager=True).is_in(is_repeat)
            chunk = Chunk(chunk.frame.filter(others), chunk.rows.filter(others))
        if held and len(chunk.rows) <= 2 * _FOOTER_ROWS:
            chunk = Chunk(held.frame.vstack(chunk.frame), pl.concat([held.rows, chunk.rows]))
        elif held:
            yield held
        held = chunk
    if held:
        height = len(held.rows)
        while height > max(1, len(held.rows) - _FOOTER_ROWS) and _is_footer(held.frame[:height]):
            height -= 1
            source.notes["footer"] = (
                f"Totals or remarks below the table, from row {held.rows[height]:,}, were left out."
            )
        yield Chunk(held.frame[:height], held.rows[:height])


def without_empty_rows(chunk: Chunk) -> Chunk:
    if not all(column.has_nulls() for column in chunk.frame):
        return chunk
    is_filled = chunk.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return Chunk(chunk.frame.filter(is_filled), chunk.rows.filter(is_filled))


def _repeats(frame: pl.DataFrame, header: Header) -> list[int]:
    rows = None
    for column, cell, name in zip(frame, header.cells, header.names, strict=True):
        if cell:
            cells = column if rows is None else column.gather(rows)
            found = ((cells == cell) | (cells == name)).arg_true()
            rows = found if rows is None else rows.gather(found)
            if rows.is_empty():
                break
    return [] if rows is None else rows.to_list()


def _is_footer(frame: pl.DataFrame) -> bool:
    """Say whether the last row is a total or a remark."""
    row, above = frame.row(-1), frame[:-1]
    (column, label), *rest = [(column, cell) for column, cell in enumerate(row) if cell]
    if not rest:
        return frame.width > 2 and column == 0 and bool(_REMARK.fullmatch(label))
    if not _TOTAL.fullmatch(label) or (above[:, column] == label).any():
        return False
    if any(_is_word(cell) for _, cell in rest):
        return False
    # "Total" can be a level. A real total also leaves cells out, or is as large as a column's sum.
    sums = frame.select(pl.all().cast(float, strict=False))
    return None in row[column:] or any(
        total and part and len(above) > 1 and total >= 0.999 * part > 0
        for total, part in zip(sums.row(-1), sums[:-1].sum().row(0), strict=True)
    )
