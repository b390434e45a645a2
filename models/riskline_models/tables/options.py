"""What a user can say about a file, and how large a file may be."""

from typing import Annotated, Literal

from pydantic import Field

from riskline_models.recipe import Strict

MAX_BYTES = 2 << 30
MAX_COLUMNS = 5_000
MAX_CELL_LENGTH = 100_000
MAX_JSON_DEPTH = 32
MAX_JSON_OBJECT_BYTES = 100 << 20

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
OutputFormat = Literal["csv", "parquet", "xlsx"]


class ReadOptions(Strict):
    """Answers to what a file may leave open. None is needed unless the reader asks for it."""

    sheet: str | None = None
    """The name of a workbook's sheet, or its number from 1."""
    date_order: DateOrder | None = None
    """Whether 01/02/2025 has the day or the month first."""
    decimal: DecimalMark | None = None
    """Whether 1,234 has a decimal comma, or 1.234 a decimal point."""
    header_row: Annotated[int, Field(ge=1, le=100)] | None = None
    """The row that names the columns, counted from 1."""
