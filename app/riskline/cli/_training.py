"""Training to a file, with a progress bar and a short account of the result."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from riskline.cli._progress import progress_bar

if TYPE_CHECKING:
    import polars as pl

    from riskline_models.recipe import Recipe


def train_to_file(frame: "pl.DataFrame", recipe: "Recipe", out: Path) -> None:
    from riskline_models.bundle import read_bundle, write_bundle
    from riskline_models.training.pipeline import train

    with progress_bar() as show:
        content = write_bundle(train(frame, recipe, progress=show).model)
    report = read_bundle(content).report
    out.write_bytes(content)
    for sentence in report["summary"]:
        typer.echo(sentence)
    for excluded in report["excluded"]:
        typer.echo(f"Left out {excluded['column']}: {excluded['reason']}")
    for warning in report["warnings"]:
        if warning not in report["summary"]:
            typer.echo(f"Warning: {warning}")
    typer.echo(f"Wrote {out}")
