"""The options of both commands that train."""

from pathlib import Path
from typing import Annotated

import typer

Target = Annotated[str | None, typer.Option(help="The column with the outcome.")]
Positive = Annotated[str | None, typer.Option(help="The target's value for an event.")]
Method = Annotated[str | None, typer.Option(help="For a new model, auto.")]
Variant = Annotated[str | None, typer.Option(help="default or published.")]
IdColumn = Annotated[str | None, typer.Option("--id", help="The identifier column.")]
Exclude = Annotated[list[str] | None, typer.Option(help="A column to leave out.")]
RecipeFile = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="A JSON recipe; other options override it."),
]
