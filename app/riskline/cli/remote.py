from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskline.cli._progress import progress_bar
from riskline.cli._reading import DateOrder, Decimal, HeaderRow, Sheet
from riskline.cli._recipes import Exclude, IdColumn, Method, Positive, RecipeFile, Target, Variant
from riskline.errors import MalformedError

if TYPE_CHECKING:
    from riskline.client import Client, Job

commands = typer.Typer()
remote = typer.Typer(
    help="Work against the server at RISKLINE_URL, with RISKLINE_KEY. "
    "By default that is the local server, with its admin key. Answers are printed as JSON.",
    no_args_is_help=True,
)
commands.add_typer(remote, name="remote")

_File = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
_Explain = Annotated[bool, typer.Option("--explain", help="Add each record's reasons.")]
_AllowMissing = Annotated[
    bool, typer.Option("--allow-missing", help="Treat a field that is left out as empty.")
]
_Version = Annotated[int | None, typer.Option(help="By default, the champion.")]
_Force = Annotated[
    bool, typer.Option("--force", help="Go ahead although today's records would be refused.")
]
_Note = Annotated[str | None, typer.Option(help="Why, for the audit trail.")]
_DAY = ["%Y-%m-%d"]


def _client() -> "Client":
    from riskline.client import Client

    return Client()


def _show(answer: object) -> None:
    import msgspec

    typer.echo(msgspec.json.format(msgspec.json.encode(answer)).decode())


def _parse(content: bytes) -> Any:
    import json

    try:
        return json.loads(content)
    except ValueError as error:
        raise MalformedError(f"The file is not valid JSON: {error}.") from error


@contextmanager
def _progress() -> Iterator[Callable[["Job"], None]]:
    with progress_bar() as show:
        yield lambda job: show(job.progress, job.stage or job.state)


@remote.command()
def models(name: Annotated[str | None, typer.Argument()] = None) -> None:
    """List the models with their champions, or describe one."""
    client = _client()
    _show(client.model(name) if name else {one.name: one.champion for one in client.models()})


@remote.command()
def upload(
    file: _File,
    name: Annotated[str | None, typer.Option(help="A label to find it by.")] = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
) -> None:
    """Store a table as a dataset."""
    reading = {"sheet": sheet, "date_order": date_order, "decimal": decimal}
    _show(_client().upload(file, name, header_row=header_row, **reading))


@remote.command()
def train(
    model: str,
    table: Annotated[str, typer.Argument(help="A file to upload, or a dataset's id.")],
    target: Target = None,
    positive: Positive = None,
    method: Method = None,
    variant: Variant = None,
    id_column: IdColumn = None,
    exclude: Exclude = None,
    promote: Annotated[
        str | None, typer.Option(help="if_better, if_not_worse, always or never.")
    ] = None,
    recipe: RecipeFile = None,
    wait: Annotated[bool, typer.Option(help="Follow the job to its end.")] = True,
) -> None:
    """Train a version. What is left out comes from the champion's recipe."""
    stored = _parse(recipe.read_bytes()) if recipe else {}
    if not isinstance(stored, dict):
        raise typer.BadParameter("it must hold a JSON object", param_hint="--recipe")
    if not (Path(table).is_file() or table.isalnum()):
        raise typer.BadParameter(f"the file {table} does not exist", param_hint="TABLE")
    given = {"target": target, "positive": positive, "method": method, "variant": variant}
    given |= {"id_column": id_column, "promote": promote}
    stored |= {name: value for name, value in given.items() if value is not None}
    stored |= {"exclude": [*stored.get("exclude", ()), *exclude]} if exclude else {}
    client = _client()
    if Path(table).is_file():
        dataset = client.upload(table, Path(table).name)
        for note in dataset.notes:
            typer.echo(note, err=True)
        table = dataset.id
    started = client.start_training(model, **stored | {"dataset": table})
    typer.echo(f"Started job {started.id} on dataset {table}.", err=True)
    job(started.id, wait=wait)


@remote.command()
def job(
    id: str,
    wait: Annotated[bool, typer.Option("--wait", help="Follow it to its end.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="End it now.")] = False,
) -> None:
    """Show, follow or cancel a job."""
    client = _client()
    if cancel or not wait:
        return _show(client.cancel(id) if cancel else client.job(id))
    with _progress() as progress:
        ended = client.wait(id, progress)
    return _show(ended)


@remote.command()
def predict(
    model: str,
    records: Annotated[
        typer.FileBinaryRead,
        typer.Argument(help="A JSON record or list of records; - reads standard input."),
    ],
    explain: _Explain = False,
    allow_missing: _AllowMissing = False,
    version: _Version = None,
) -> None:
    """Score records."""
    given = _parse(records.read())
    given = given.get("records", given) if isinstance(given, dict) else given
    if not isinstance(given, dict | list):
        raise typer.BadParameter("it must hold a record or a list of them", param_hint="RECORDS")
    _show(
        _client().predict(
            model, given, explain=explain, allow_missing=allow_missing, version=version
        )
    )


@remote.command()
def batch(
    model: str,
    file: _File,
    out: Annotated[Path, typer.Option(dir_okay=False, help="A .csv, .parquet or .xlsx to write.")],
    explain: _Explain = False,
    allow_missing: _AllowMissing = False,
    version: _Version = None,
    as_of: Annotated[
        datetime | None, typer.Option(formats=_DAY, help="Measure dates from this day.")
    ] = None,
    max_refused: Annotated[
        float | None, typer.Option(help="Fail if a larger share is refused; by default 0.05.")
    ] = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
) -> None:
    """Score a file, and download the result."""
    with _progress() as progress:
        ended = _client().batch(
            model,
            file,
            out,
            progress=progress,
            explain=explain,
            allow_missing=allow_missing,
            version=version,
            as_of=as_of and as_of.date(),
            max_refused=max_refused,
            sheet=sheet,
            date_order=date_order,
            decimal=decimal,
            header_row=header_row,
        )
    _show(ended)


@remote.command()
def outcomes(
    model: str,
    file: _File,
    complete_through: Annotated[
        datetime | None, typer.Option(formats=_DAY, help="Every event up to this day is reported.")
    ] = None,
    events_only: Annotated[
        bool, typer.Option("--events-only", help="Every row is an event.")
    ] = False,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    header_row: HeaderRow = None,
) -> None:
    """Report what became of scored records."""
    through = complete_through.date() if complete_through else None
    reading = {"sheet": sheet, "date_order": date_order, "header_row": header_row}
    _show(_client().outcomes(model, file, through, events_only=events_only, **reading))


@remote.command()
def monitoring(model: str) -> None:
    """Show volume, drift and live performance."""
    _show(_client().monitoring(model))


@remote.command()
def promote(model: str, version: int, force: _Force = False, note: _Note = None) -> None:
    """Make a version the champion."""
    _show({model: _client().promote(model, version, force=force, note=note).champion})


@remote.command()
def rollback(model: str, force: _Force = False, note: _Note = None) -> None:
    """Return to the champion before this one."""
    _show({model: _client().roll_back(model, force=force, note=note).champion})
