"""Read a file or records as a table, whole or in chunks. The content tells the format.

A column is Int64 or Float64 where every cell is a number or a gap, Date or Datetime where every
cell is a date or a gap, and otherwise String: trimmed, with blanks null and gap words kept. In a
column of mostly numbers or dates, those are respelt plainly and the stray words stay. So does None
among numbers, and ids stay as they are written.
"""

import gzip
import lzma
import re
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import fastexcel
import polars as pl

from riskline_models.errors import TableError
from riskline_models.preparation.names import names_an_id
from riskline_models.tables import dates, delimited, layout, numbers, parquet, records, sheets
from riskline_models.tables.columns import (
    Evidence,
    Plan,
    Planner,
    convert,
    needs_whole_file,
    survey,
)
from riskline_models.tables.options import MAX_BYTES, ReadOptions
from riskline_models.tables.signatures import GZIP, PARQUET, ZIP
from riskline_models.tables.source import Chunk, Source

Use = Literal["value", "level", "percent", "moment"]
"""A value's gap words are gaps. A level stays text, because None may be one of the levels. A per
cent keeps its sign, and a moment, as ISO 8601 text, its offset from UTC."""

_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*([{\[\]]|$))')
_REMARKS = re.compile(rb"((```|//|/\*|#).*\n)+")
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls workbook or a password-protected one",
    b"%PDF-": "a PDF document",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
    b"SQLite format": "a database",
    b"ARROW1": "an Arrow file",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91": "packed with bzip2",
    b"7z\xbc\xaf": "packed with 7-Zip",
    GZIP: "packed twice",
}
_DAMAGE = (
    *(gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError),
    *(fastexcel.FastExcelError, pl.exceptions.PolarsError, pl.exceptions.PanicException),
)
_NO_RECORDS = "The file has no records."


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    notes: list[str]
    """How the file was read, in sentences."""
    percents: list[str]
    """The columns whose 12 was written as 12%."""


def read_table(
    path: Path | str,
    options: ReadOptions | None = None,
    *,
    max_bytes: int = MAX_BYTES,
    for_any_model: bool = False,
) -> Table:
    """`for_any_model` keeps as text whatever a model might take for a level or an id."""
    source = Source(Path(path), options or ReadOptions(), max_bytes)
    return _assemble(list(_raw_chunks(source)), source, for_any_model)


def table_from_records(rows: list[dict[str, Any]], options: ReadOptions | None = None) -> Table:
    source = Source(Path(), options or ReadOptions(), MAX_BYTES)
    return _assemble(list(records.from_records(rows, source.notes)), source)


def stream_table(
    path: Path | str, options: ReadOptions | None = None, *, max_bytes: int = MAX_BYTES
) -> Iterator[pl.DataFrame]:
    """Yield the values of `read_table` in chunks.

    A column with stray words may be typed in the chunks that have none, and the empty or repeated
    columns that `read_table` leaves out are kept.
    """
    return (chunk.frame for chunk in TableStream(path, options, max_bytes=max_bytes).chunks())


class TableStream:
    """Reads a file once, and a second time only if some cell's meaning depends on the rest."""

    def __init__(
        self, path: Path | str, options: ReadOptions | None = None, *, max_bytes: int = MAX_BYTES
    ) -> None:
        self.source = Source(Path(path), options or ReadOptions(), max_bytes)

    @property
    def notes(self) -> list[str]:
        planned = self._planner.notes if "_planner" in vars(self) else []
        return list(dict.fromkeys([*self.source.notes.values(), *planned]))

    def chunks(
        self, choose: Callable[[list[str]], Mapping[str, Use]] | None = None
    ) -> Iterator[Chunk]:
        """`choose` gets the names and says which columns to interpret; the others stay as text."""
        # In JSON a key may first appear in the last record.
        names = list(self._evidence) if _reader(self.source) is records.read_chunks else None
        uses: Mapping[str, Use | None] | None = None
        for chunk in _raw_chunks(self.source):
            frame = _with_columns(chunk.frame, names) if names else chunk.frame
            if uses is None:
                uses = choose(frame.columns) if choose else dict.fromkeys(frame.columns)
            columns = {
                column.name: self._convert(column, uses[column.name])
                if column.name in uses
                else column
                for column in frame
            }
            yield Chunk(pl.DataFrame(columns), chunk.rows)

    def _convert(self, column: pl.Series, use: Use | None) -> pl.Series:
        options = self.source.options
        if "_planner" in vars(self):
            planner = self._planner
        else:
            found = survey(column, options)
            # Whether None is a gap or a level depends on there being other words in the column.
            has_words = found["cells"] > found["gaps"] + found["numbers"] + found["dates"]
            is_open = use is None and found["gaps"] and not has_words
            if is_open or needs_whole_file(found, options):
                planner = self._planner
            else:
                planner = Planner({column.name: found}, options, self.source.separator)
        plan = planner.plan(column.name)
        if use == "percent" and plan.unit == "%":
            return numbers.with_percent_sign(convert(column, plan.as_text()))
        if use == "moment" and column.dtype == pl.String:
            return dates.with_offsets(convert(column, plan.as_text()), column)
        return convert(column, plan.as_text() if use == "level" else plan)

    @cached_property
    def _evidence(self) -> dict[str, Evidence]:
        return _survey(_raw_chunks(replace(self.source, notes={})), self.source.options)

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self._evidence, self.source.options, self.source.separator)


def _reader(source: Source) -> Callable[[Source], Iterator[Chunk]]:
    try:
        with source.open() as (content, _):
            start = content.read(4096)
    except _DAMAGE:
        raise TableError("The gzip file is damaged or cut short: pack it again.") from None
    if start.startswith(PARQUET) and not start[4:5].isalnum() and start[4:5] not in b",;|\t_ ":
        return parquet.read_chunks
    if start.startswith(ZIP):
        return sheets.read_chunks
    for mark, what in _OTHER_FORMATS.items():
        if start.startswith(mark):
            raise TableError(f"The file is {what}: save it as CSV, xlsx, Parquet or JSON.")
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    if (remark := _REMARKS.match(text)) and _JSON.match(text, remark.end()):
        raise TableError("The JSON starts with a comment or a code fence: remove it.")
    return records.read_chunks if _JSON.match(text) else delimited.read_chunks


def _raw_chunks(source: Source) -> Iterator[Chunk]:
    read, is_empty = _reader(source), True
    # Given a damaged archive, zipfile and polars raise nearly any built-in error.
    is_binary = read in (parquet.read_chunks, sheets.read_chunks)
    damage = (*_DAMAGE, OSError, RuntimeError, ValueError) if is_binary else _DAMAGE
    try:
        for chunk in read(source):
            if chunk.frame.height:
                is_empty = False
                yield chunk
    except damage:
        # The library's own message may quote a record.
        raise TableError("The file is damaged or cut short: export it again.") from None
    if is_empty:
        raise TableError(_NO_RECORDS)


def _survey(chunks: Iterable[Chunk], options: ReadOptions) -> dict[str, Evidence]:
    evidence: dict[str, Evidence] = defaultdict(Counter)
    for chunk in chunks:
        for column in chunk.frame:
            evidence[column.name].update(survey(column, options))
    return evidence


def _with_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    gaps = pl.Series(dtype=pl.String).clear(frame.height)
    return pl.DataFrame({name: frame.get_column(name, default=gaps) for name in names})


def _keep_ids(name: str, plan: Plan, chunks: list[Chunk], for_any_model: bool) -> Plan:
    """As numbers, the ids 1001.1 and 1001.10 would be one person."""
    is_named = names_an_id(name) and not plan.unit
    is_plain = plan.kind == "number" and not plan.reading
    if plan.kind in ("text", "date") or not (is_named or (for_any_model and is_plain)):
        return plan
    written = pl.concat(chunk.frame[name] for chunk in chunks if name in chunk.frame).drop_nulls()
    if not is_named and (plan.dtype != pl.Float64 or written.n_unique() < len(written)):
        return plan
    typed = convert(written, plan).cast(pl.String)
    is_kept = (typed.str.strip_suffix(".0") == written.str.strip_suffix(".0")).all()
    return plan if is_kept else Plan()


def _assemble(chunks: list[Chunk], source: Source, for_any_model: bool = False) -> Table:
    if not any(chunk.frame.height for chunk in chunks):
        raise TableError(_NO_RECORDS)
    evidence = _survey(chunks, source.options)
    planner = Planner(evidence, source.options, source.separator)
    plans = {}
    for name, found in evidence.items():
        plan = _keep_ids(name, planner.plan(name), chunks, for_any_model)
        plans[name] = plan.as_text() if for_any_model and found["gaps"] else plan
    parts: dict[str, list[pl.Series]] = {name: [] for name in plans}
    while chunks:  # Each chunk's text is freed as soon as it is typed.
        for column in _with_columns(chunks.pop(0).frame, list(plans)):
            parts[column.name].append(convert(column, plans[column.name]))
    columns = {name: pl.concat(parts.pop(name), rechunk=True) for name in plans}
    for position, (name, column) in enumerate(list(columns.items()), 1):
        original = columns.get(name.rpartition(" (")[0]) if f"name {name}" in source.notes else None
        if original is not None and column.equals(original):
            source.notes[f"name {name}"] = f'A second copy of "{original.name}" was left out.'
            del columns[name]
        elif name == layout.unnamed(position) and not column.count():
            del columns[name]
    percents = [name for name in columns if plans[name].unit == "%"]
    return Table(pl.DataFrame(columns), [*source.notes.values(), *planner.notes], percents)
