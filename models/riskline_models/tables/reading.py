"""Read a file or records as a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from riskline_models.tables.options import MAX_BYTES, ReadOptions


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    notes: list[str]


def read_table(
    path: Path, options: ReadOptions | None = None, *, max_bytes: int = MAX_BYTES
) -> Table:
    with Path(path).open("rb") as file:
        if file.read(4) == b"PAR1":
            return Table(pl.read_parquet(path), [])
    frame = pl.read_csv(path, infer_schema=False).select(
        pl.all().str.strip_chars().replace("", None)
    )
    return Table(pl.DataFrame([_typed(column) for column in frame]), [])


def _typed(column: pl.Series) -> pl.Series:
    for dtype in (pl.Int64, pl.Float64):
        numbers = column.cast(dtype, strict=False)
        if numbers.count() and (numbers.is_not_null() | column.is_null() | (column == "NA")).all():
            return numbers
    return column


def stream_table(
    path: Path, options: ReadOptions | None = None, *, max_bytes: int = MAX_BYTES
) -> Iterator[pl.DataFrame]:
    yield from read_table(path, options, max_bytes=max_bytes).frame.iter_slices(50_000)


def table_from_records(records: list[dict[str, Any]]) -> Table:
    return Table(pl.DataFrame(records, infer_schema_length=None, strict=False), [])
