from pathlib import Path
from typing import Annotated

import typer

from riskline.cli._training import train_to_file

commands = typer.Typer()
_starters = typer.Typer(help="The models that ship with the package.", no_args_is_help=True)
commands.add_typer(_starters, name="starters")


@_starters.command()
def rebuild(
    data_dir: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="The folder of public files.")
    ],
    only: Annotated[list[str] | None, typer.Option(help="Rebuild just this starter.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="By default, the package's own folder."),
    ] = None,
) -> None:
    """Train the starter models again from their public files."""
    from riskline.starters.sources import FOLDER, SOURCES, starter_recipe, starter_table

    if not SOURCES.keys() >= set(only or []):
        raise typer.BadParameter(f"choose from {', '.join(SOURCES)}", param_hint="--only")
    for name in only or SOURCES:
        bundle = (out or FOLDER) / f"{name}.riskline"
        train_to_file(starter_table(name, data_dir), starter_recipe(name), bundle)
