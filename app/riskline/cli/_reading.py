"""The options of every command that reads a table. They map onto `tables.ReadOptions`."""

from typing import Annotated, Literal

import typer

Sheet = Annotated[str | None, typer.Option(help="A workbook's sheet, by name or number from 1.")]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option(help="The order of day, month and year, where the file cannot settle it."),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    typer.Option(help="The decimal mark, where the file cannot settle it."),
]
HeaderRow = Annotated[
    int | None, typer.Option(min=1, max=100, help="The row that names the columns, from 1.")
]
