"""Write chunks to CSV, Parquet or xlsx, so that a spreadsheet runs none of their text."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from riskline_models.tables.options import OutputFormat

SHEET_ROWS = 1_048_576

_SIGN = r"[-=+@\uff1d\uff0b\uff0d\uff20]"
_FORMULA = rf"^\s*{_SIGN}"
_SIGNED_NUMBER = r"^[-+][0-9]+(\.[0-9]+)?$"
# Where lists are separated by semicolons or tabs, a spreadsheet starts a new cell at each.
_INNER_FORMULA = r'([;\t\n][ "]*)([-=+@])'
_ANY_FORMULA = f"{_FORMULA}|{_INNER_FORMULA}"


def write_chunks(chunks: Iterable[pl.DataFrame], out: Path, format: OutputFormat) -> None:
    """Write one or more chunks of one schema. `out` appears only once it is whole."""
    write = {"csv": _write_csv, "parquet": _write_parquet, "xlsx": _write_xlsx}[format]
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".riskline-") as folder:
        draft = Path(folder, "draft")
        write(chunks, draft)
        draft.replace(out)


def _write_csv(chunks: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for number, chunk in enumerate(chunks):
            texts = [_inert(column) for column in chunk if column.dtype == pl.String]
            chunk.with_columns(texts).write_csv(file, include_header=not number)


def _inert(texts: pl.Series) -> pl.Series:
    whole = texts.str.join("")  # Most columns hold no sign at all, which one search shows.
    if not whole.str.contains(_SIGN)[0] or not texts.str.contains(_ANY_FORMULA).any():
        return texts
    is_formula = texts.str.contains(_FORMULA) & ~texts.str.contains(_SIGNED_NUMBER)
    texts = texts.zip_with(~is_formula.fill_null(False), "'" + texts)
    return texts.str.replace_all(_INNER_FORMULA, "$1'$2")


def _write_parquet(chunks: Iterable[pl.DataFrame], path: Path) -> None:
    parts: list[Path] = []
    for chunk in chunks:  # polars cannot append to a Parquet file.
        parts.append(path.with_name(str(len(parts))))
        chunk.write_parquet(parts[-1], compression="lz4", statistics=False)
    with path.open("wb") as file:
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)


def _write_xlsx(chunks: Iterable[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    settings = {"constant_memory": True, "use_zip64": True, "tmpdir": str(path.parent)}
    with xlsxwriter.Workbook(path, settings) as workbook:
        bold, row = workbook.add_format({"bold": True}), SHEET_ROWS
        for chunk in chunks:
            for cells in chunk.iter_rows():
                if row == SHEET_ROWS:
                    sheet, row = workbook.add_worksheet(), 1
                    # Left to itself, xlsxwriter makes formulas and links of some texts.
                    sheet.add_write_handler(str, type(sheet).write_string)
                    sheet.write_row(0, 0, chunk.columns, bold)
                    sheet.set_column(0, chunk.width - 1, 16)
                    sheet.freeze_panes(1, 0)
                sheet.write_row(row, 0, cells)
                row += 1
