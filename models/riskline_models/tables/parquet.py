"""Parquet, whose numbers and dates are taken as they are stored."""

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from riskline_models.errors import TableError
from riskline_models.tables import numbers
from riskline_models.tables.layout import column_names
from riskline_models.tables.options import ReadOptions
from riskline_models.tables.source import CHUNK_CELLS, Chunk, Source, check_width, tidy

_YEARS = (1, 9999)
_SETTLED = "riskline.settled"
_UNIT_OF = "riskline.unit."


def write_settled(frame: pl.DataFrame, percents: list[str], out: Path) -> None:
    """Store a table that has been read, so that reading it again changes no value."""
    marks = {_SETTLED: "yes"} | {_UNIT_OF + name: "%" for name in percents}
    with out.open("wb") as file:
        frame.write_parquet(file, metadata=marks)


def read_chunks(source: Source) -> Iterator[Chunk]:
    source.notes["format"] = "Read as Parquet."
    whole = source.whole()
    scan = pl.scan_parquet(whole, glob=False, hive_partitioning=False)
    with io.BytesIO(whole) if isinstance(whole, bytes) else whole.open("rb") as file:
        marks = pl.read_parquet_metadata(file)
    if _SETTLED in marks:
        source.options = ReadOptions(decimal="point")
    while structs := [name for name, kind in scan.collect_schema().items() if kind == pl.Struct]:
        scan = scan.unnest(structs, separator=".")
    schema = scan.collect_schema()
    check_width(len(schema))
    height = scan.select(pl.len()).collect().item()
    # Measured as a CSV file would be: a byte for each cell, and the text.
    size = height * len(schema)
    source.check_size(size)
    kept = {}
    for position, (name, kind) in enumerate(schema.items()):
        if kind.is_nested() or kind in (pl.Binary, pl.Duration):
            source.notes[f"type {name}"] = f'"{name}" holds {kind} values and was left out.'
        else:
            kept[position] = name
    if not kept:
        return
    names = column_names(list(kept.values()), source.notes)
    step = 2 * CHUNK_CELLS // len(names)
    for start in range(0, height, step):
        stored = scan.slice(start, step).select(pl.nth(list(kept))).collect()
        if stored.height != min(step, height - start):
            raise TableError("The Parquet file has fewer rows than it declares: export it again.")
        columns = (_usual_type(column, source.keeps_zones) for column in stored)
        frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
        frame = frame.with_columns(
            numbers.with_percent_sign(one.cast(str))
            for one in frame
            if _UNIT_OF + one.name in marks
        )
        texts = (column for column in frame if column.dtype == pl.String)
        size += sum(int(column.str.len_bytes().cast(int).sum()) for column in texts)
        source.check_size(size)
        source.share = (start + frame.height) / height
        yield tidy(Chunk(frame, pl.int_range(1, frame.height + 1, eager=True) + start))


def _usual_type(column: pl.Series, keeps_zone: bool) -> pl.Series:
    kind = column.dtype
    if kind.is_float():
        # By way of text, a 32-bit 0.1 becomes 0.1 and not 0.10000000149.
        return (column if kind == pl.Float64 else column.cast(str).cast(float)).fill_nan(None)
    if kind.is_integer() and kind not in (pl.UInt64, pl.Int128, pl.UInt128):
        return column.cast(pl.Int64)
    if kind in (pl.Date, pl.Datetime):
        if column.dt.year().is_between(*_YEARS).sum() < column.count():
            raise TableError(f'"{column.name}" has dates outside the years 1 to 9999.')
        if kind == pl.Datetime:
            moments = column if keeps_zone else column.dt.replace_time_zone(None)
            return moments.dt.cast_time_unit("us")
        return column
    return column.cast(float) if isinstance(kind, pl.Decimal) and kind.scale else column.cast(str)
