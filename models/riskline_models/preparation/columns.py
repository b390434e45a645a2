"""What each column of a table holds."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

import numpy as np
import polars as pl

from riskline_models.cells import LARGEST
from riskline_models.encoding import read_distinct
from riskline_models.numeric import Floats, Integers
from riskline_models.preparation import names
from riskline_models.preparation.levels import is_yes_and_no, merge_spellings, natural_order
from riskline_models.schema import FieldType
from riskline_models.spelling import EPOCH, GAP_WORDS, level_key, read_day

ColumnType = Literal["number", "level", "date", "identifier", "text", "empty"]

_LISTED = 10
_MOST_BANDS = 30
_DIGIT_CODE = r"^(0\d+|\d{16,})$"
_ISO_DATE = r"^\d{4}-(0[1-9]|1[0-2])(-\d\d|$)"
_OTHER_DATE = r"^\d{1,2}[/.-]\d{1,2}[/.-]\d{4}\b"
_COMPACT_DATES = (1900_01_01, 2100_12_31)


@dataclass(frozen=True)
class Column:
    type: ColumnType
    series: pl.Series
    cells: Floats = field(default_factory=lambda: np.empty(0))
    """Numbers, days since 1970 or positions in `levels`, with NaN for a gap or a stray word."""
    levels: tuple[str, ...] = ()
    stray_rows: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """Where a number or date column holds something else."""

    @property
    def name(self) -> str:
        return self.series.name

    @property
    def known(self) -> Floats:
        return self.cells[~np.isnan(self.cells)]

    @property
    def level_counts(self) -> Integers:
        return np.bincount(self.known.astype(np.int64), minlength=len(self.levels))

    @property
    def stray_words(self) -> pl.Series:
        return as_text(self.series.gather(self.stray_rows))


def profile(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Describe each column in plain JSON values. Rows are counted from 1, after the header."""
    return [_describe(read_column(series)) for series in frame]


def read_column(series: pl.Series, declared: FieldType | None = None) -> Column:
    """Infer a column's type, unless it is `declared`, and read its cells."""
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
        return Column("text", series)
    if declared == "level":
        return _read_levels(series)
    if declared == "date" or series.dtype in (pl.Date, pl.Datetime):
        return _read_dates(series)
    if declared == "number":
        return _read_numbers(series)
    return _infer_numeric(series) if series.dtype.is_numeric() else _infer_text(series)


def as_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in series.to_list()]
        return pl.Series(series.name, cells, pl.String)
    return series.cast(pl.String).str.strip_chars()


def is_filled(series: pl.Series) -> pl.Series:
    if series.dtype.is_numeric():
        return series.cast(pl.Float64).is_not_nan().fill_null(False)
    return ~as_text(series).str.to_lowercase().is_in(GAP_WORDS).fill_null(True)


def day_to_date(day: float) -> date:
    return date.fromordinal(int(day) + EPOCH)


def _infer_numeric(series: pl.Series) -> Column:
    column = _read_numbers(series)
    known = column.known
    if not known.size:
        return Column("empty", series)
    if (known != np.floor(known)).any():
        return column
    low, high = known.min(), known.max()
    is_compact_date = _COMPACT_DATES[0] <= low and high <= _COMPACT_DATES[1]
    if is_compact_date and not names.names_an_id(series.name):
        dates = _read_dates(series)
        if len(dates.known) == len(known):
            return dates
    distinct = pl.Series(known).n_unique()
    if _is_named_identifier(series.name, distinct, len(known)) or _is_serial(known, distinct):
        return Column("identifier", series)
    if low == 0 and high == 1:
        return _read_levels(series) if _is_flag(known) and not column.stray_rows.size else column
    return _read_levels(series) if names.names_a_code(series.name) else column


def _is_flag(known: Floats) -> bool:
    """A count with this many ones would also show twos, by Poisson's law."""
    ones = known.sum()
    return bool(ones**2 / (2 * (len(known) - ones)) >= 7)


def _is_serial(known: Floats, distinct: int) -> bool:
    """Row counters, and numbers handed out one to a row."""
    rows = len(known)
    if rows < 20 or distinct < rows:
        return False
    low, high = known.min(), known.max()
    is_long = low >= 1e7 and len(f"{low:.0f}") == len(f"{high:.0f}")
    is_rising = bool((np.diff(known) > 0).all()) and (rows >= 200 or high - low < 2 * rows)
    return bool(is_long or is_rising or high - low < 1.05 * rows)


def _is_named_identifier(name: str, distinct: int, rows: int) -> bool:
    # A `store_id` with a few values is a level; a person's id is one however often it repeats.
    if names.names_a_person(name) and distinct >= 20:
        return True
    return names.names_an_id(name) and distinct > max(2, min(rows / 2, max(50, rows / 20)))


def _infer_text(series: pl.Series) -> Column:
    tally = _tally(series)
    filled = tally.filter(is_filled(tally["cell"]))
    texts, counts = as_text(filled["cell"]), filled["rows"].to_numpy()
    rows, distinct = int(counts.sum()), len(texts)
    if not rows:
        return Column("empty", series)

    def share(chosen: pl.Series) -> float:
        return float(counts[chosen.to_numpy()].sum() / rows)

    def fits(chosen: pl.Series) -> bool:
        """Nearly all cells are of one kind, or all but a few words such as `Unknown`."""
        kinds = int(chosen.sum())
        return share(chosen) >= 0.9 or (kinds >= 6 and distinct - kinds <= min(3, kinds / 4))

    if fits(texts.str.contains(_ISO_DATE)):
        return _read_dates(series)
    if fits(texts.str.contains(_OTHER_DATE)):
        return Column("text", series)
    if _is_named_identifier(series.name, distinct, rows):
        return Column("identifier", series)
    is_number = texts.cast(pl.Float64, strict=False).is_not_null()
    if distinct <= min(_MOST_BANDS, max(9, rows / 3)):
        column = _read_levels(series, tally)
        is_spelt_out = is_yes_and_no(column.levels) and not is_number.all()
        if is_spelt_out or natural_order(column.levels) or not is_number.any():
            return column
    if fits(is_number) and not texts.str.contains(_DIGIT_CODE).any():
        return _infer_numeric(series)
    spaces = texts.str.count_matches(" ", literal=True)
    if distinct >= max(10, rows / 2) and share(spaces >= 3) > 0.5:
        return Column("text", series)
    if distinct >= max(10, 0.9 * rows):
        return Column("text" if share(spaces > 0) > 0.5 else "identifier", series)
    return _read_levels(series, tally)


def _read_numbers(series: pl.Series) -> Column:
    is_plain = series.dtype.is_numeric() or series.dtype == pl.Boolean
    numbers = (series if is_plain else as_text(series)).cast(pl.Float64, strict=False).to_numpy()
    return _with_strays("number", series, np.where(np.abs(numbers) < LARGEST, numbers, np.nan))


def _read_dates(series: pl.Series) -> Column:
    if series.dtype in (pl.Date, pl.Datetime):
        days = series.dt.date().cast(pl.Int32).cast(pl.Float64).to_numpy()
    else:
        days = read_distinct(series, lambda cell: np.nan if (d := read_day(cell)) is None else d)
    return _with_strays("date", series, days)


def _with_strays(kind: ColumnType, series: pl.Series, cells: Floats) -> Column:
    unread = np.flatnonzero(np.isnan(cells))
    if len(unread) == len(cells):
        return Column("empty", series)
    return Column(kind, series, cells, (), unread[is_filled(series.gather(unread)).to_numpy()])


def _read_levels(series: pl.Series, tally: pl.DataFrame | None = None) -> Column:
    tally = _tally(series) if tally is None else tally
    counts: Counter[str] = Counter()
    for cell, rows in tally.iter_rows():
        counts[_spell(cell)] += rows
    merged = merge_spellings(series.name, counts)
    if not merged:
        return Column("empty", series)
    codes = {text: code for code, texts in enumerate(merged.values()) for text in texts}
    cells = read_distinct(series, lambda cell: codes.get(_spell(cell), np.nan), tally["cell"])
    return Column("level", series, cells, tuple(merged))


def _tally(series: pl.Series) -> pl.DataFrame:
    return series.rename("cell").drop_nulls().value_counts(name="rows")


def _spell(cell: object) -> str:
    return cell.strip() if isinstance(cell, str) else level_key(cell)


def _describe(column: Column) -> dict[str, Any]:
    series = column.series
    if column.cells.size:
        known = pl.Series(column.known)
    else:
        known = as_text(series).filter(is_filled(series))
    summary: dict[str, Any] = {
        "name": column.name,
        "type": column.type,
        "gaps": len(series) - len(known) - len(column.stray_rows),
        "distinct": known.n_unique(),
    }
    if column.type in ("number", "date"):
        ends = [float(column.known.min()), float(column.known.max())]
        is_date = column.type == "date"
        summary["range"] = [day_to_date(end).isoformat() for end in ends] if is_date else ends
    if column.type == "level":
        counts = column.level_counts
        top = np.argsort(-counts, kind="stable")[:_LISTED]
        summary["levels"] = {column.levels[code]: int(counts[code]) for code in top}
    if column.stray_rows.size:
        first = zip(column.stray_rows[:_LISTED].tolist(), column.stray_words, strict=False)
        summary["stray_count"] = len(column.stray_rows)
        summary["strays"] = [{"row": row + 1, "word": word[:80]} for row, word in first]
    return summary
