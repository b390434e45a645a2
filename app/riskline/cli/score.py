import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from riskline.cli._reading import DateOrder, Decimal, HeaderRow, Sheet
from riskline_models.errors import RisklineError

commands = typer.Typer()

_FORMATS: dict[str, Literal["csv", "parquet", "xlsx"]] = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}


@commands.command()
def score(
    bundle: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The model.")],
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The records.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="A .csv, .parquet or .xlsx to write.")],
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each record's top three reasons.")
    ] = False,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Treat a field with no column as empty.")
    ] = False,
    as_of: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="Measure dates from this day, not from today."),
    ] = None,
    max_refused: Annotated[
        float, typer.Option(min=0, max=1, help="Fail if a larger share of records is refused.")
    ] = 0.05,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
) -> None:
    """Score a file of any size, without a server."""
    if out.suffix.lower() not in _FORMATS:
        raise RisklineError("--out must end in .csv, .parquet or .xlsx.")
    if not out.parent.is_dir():
        raise RisklineError(f"The folder {out.parent} does not exist.")
    if out.exists() and (out.samefile(file) or out.samefile(bundle)):
        raise RisklineError("--out names an input, which would be lost: choose another file.")

    from riskline_models.batch import score_file
    from riskline_models.bundle import read_bundle
    from riskline_models.tables import ReadOptions

    model = read_bundle(bundle.read_bytes())
    options = ReadOptions(
        sheet=sheet, date_order=date_order, decimal=decimal, header_row=header_row
    )
    with typer.progressbar(
        length=1000, label="Scoring", file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:
        summary = score_file(
            model,
            file,
            out,
            format=_FORMATS[out.suffix.lower()],
            options=options,
            explain=explain,
            allow_missing=allow_missing,
            as_of=as_of.date() if as_of else None,
            progress=lambda share: bar.update(round(share * 1000) - bar.pos),
            max_bytes=sys.maxsize,
        )
    for note in summary.notes:
        typer.echo(note, err=True)
    typer.echo(
        f"Scored {summary.rows - summary.refused:,} of {summary.rows:,} records to {out}: "
        f"{summary.warned:,} with warnings, {summary.refused:,} refused."
    )
    if failure := summary.failure(max_refused):
        raise RisklineError(failure)
