from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def report(
    bundle: Annotated[Path, typer.Argument(help="The model's bundle.")],
    out: Annotated[
        Path | None,
        typer.Option(help="A .html file for the model card, or a .json file for the report."),
    ] = None,
    title: Annotated[
        str | None, typer.Option(help="The card's heading; the bundle's name by default.")
    ] = None,
) -> None:
    """Print a model's summary, and write its card or its whole report."""
    import msgspec

    from riskline_models.bundle import read_bundle
    from riskline_models.card.page import render_card

    if out is not None and out.suffix.lower() not in (".html", ".json"):
        raise typer.BadParameter("the name must end in .html or .json", param_hint="--out")
    model = read_bundle(bundle.read_bytes())
    if out is not None and out.suffix.lower() == ".json":
        out.write_bytes(msgspec.json.format(msgspec.json.encode(model.report)))
    elif out is not None:
        out.write_bytes(render_card(model, title or bundle.stem).encode())
    for sentence in model.report.get("summary", ()):
        typer.echo(sentence)
