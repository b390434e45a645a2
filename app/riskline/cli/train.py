import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskline.cli._reading import DateOrder, Decimal, HeaderRow, Sheet
from riskline.cli._recipes import Exclude, IdColumn, Method, Positive, RecipeFile, Target, Variant
from riskline.cli._training import train_to_file
from riskline_models.errors import RecipeError

if TYPE_CHECKING:
    from riskline_models.recipe import Recipe

commands = typer.Typer()


@commands.command()
def train(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The table.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="Where to write the bundle.")],
    target: Target = None,
    positive: Positive = None,
    method: Method = None,
    variant: Variant = None,
    id_column: IdColumn = None,
    exclude: Exclude = None,
    include: Annotated[
        list[str] | None, typer.Option(help="A column to keep although a guard objects.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A parameter of the method.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="By default, 0.")] = None,
    recipe: RecipeFile = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
) -> None:
    """Train a model on a file, without a server."""
    from riskline_models.tables import ReadOptions
    from riskline_models.tables.reading import read_table

    if not out.parent.is_dir():
        raise typer.BadParameter(f"the folder {out.parent} does not exist", param_hint="--out")
    if out.exists() and out.samefile(file):
        raise typer.BadParameter("it would overwrite the table", param_hint="--out")
    given = {"target": target, "positive": positive, "id_column": id_column, "seed": seed}
    given |= {"method": method, "variant": variant}
    lists = {"exclude": exclude or [], "include": include or []}
    resolved = _recipe(recipe, given, lists, dict(map(_parameter, param or [])))
    options = ReadOptions(
        sheet=sheet, date_order=date_order, decimal=decimal, header_row=header_row
    )
    table = read_table(file, options, for_any_model=True)
    for note in table.notes:
        typer.echo(note, err=True)
    train_to_file(table.frame, resolved.with_percents(table.percents), out)


def _recipe(
    file: Path | None, given: dict[str, Any], lists: dict[str, list[str]], params: dict[str, Any]
) -> "Recipe":
    from pydantic import TypeAdapter, ValidationError

    from riskline_models.catalog import resolve_params
    from riskline_models.recipe import Recipe

    try:
        stored = TypeAdapter(dict[str, Any]).validate_json(file.read_bytes()) if file else {}
        recipe = Recipe.model_validate(stored | {k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        raise RecipeError(f"The recipe is invalid. {'; '.join(faults)}.") from error
    recipe.exclude += lists["exclude"]
    recipe.include += lists["include"]
    recipe.params |= params
    resolve_params(recipe.method, recipe.variant, recipe.params)
    return recipe


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter(f"write NAME=VALUE, not {text!r}", param_hint="--param")
    try:
        return name, json.loads(value)
    except ValueError:  # A word such as pda needs no quotes.
        return name, value
