from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskline.cli._kernels import cache_kernels_in_home
from riskline_models.errors import RisklineError

if TYPE_CHECKING:
    from riskline.backup.archive import Manifest

commands = typer.Typer()


@commands.command()
def backup(file: Annotated[Path, typer.Argument(dir_okay=False, help="The zip to write.")]) -> None:
    """Write the database and stored files to one file. Servers can keep running."""
    if file.exists():
        raise RisklineError(f"{file} exists: choose a new name.")
    cache_kernels_in_home()
    from riskline.backup.archive import back_up
    from riskline.startup import open_context

    with closing(open_context()) as context:
        _report("Backed up", back_up(context, file))


@commands.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Put a backup into an empty home folder or database, of either engine."""
    cache_kernels_in_home()
    from riskline.backup import archive
    from riskline.startup import open_context

    with closing(open_context()) as context:
        _report("Restored", archive.restore(context, file))


def _report(done: str, manifest: "Manifest") -> None:
    typer.echo(f"{done} {sum(manifest.rows.values()):,} rows and {len(manifest.files):,} files.")
    if manifest.missing:
        raise RisklineError(f"The storage had lost these files: {', '.join(manifest.missing)}.")
