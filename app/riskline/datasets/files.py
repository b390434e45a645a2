"""Work on a table's file that `run_apart` can take to another process."""

from pathlib import Path
from typing import Any

import polars as pl

from riskline_models.preparation.columns import profile
from riskline_models.tables import ReadOptions
from riskline_models.tables.reading import read_table


def convert(file: str, options: dict[str, Any], max_bytes: int, out: str) -> dict[str, Any]:
    table = read_table(file, ReadOptions(**options), max_bytes=max_bytes)
    return write_frame(table.frame, table.notes, Path(out))


def write_frame(frame: pl.DataFrame, notes: list[str], out: Path) -> dict[str, Any]:
    """Write Parquet, and return what a dataset's row says of it."""
    with out.open("wb") as file:
        frame.write_parquet(file)
    return {"rows": frame.height, "columns": profile(frame), "notes": notes}
