"""The `riskline` command.

Each public module here adds its `commands`. They import heavy libraries inside their functions,
so that `--help` stays instant.
"""

import atexit
import gc
import importlib
import os
import pkgutil

import typer

from riskline.cli._errors import ReportingGroup

app = typer.Typer(
    cls=ReportingGroup,
    help="Train risk models and serve calibrated, explained probabilities.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def _start_quickly() -> None:
    # Imports make millions of objects and no garbage: scanning them is a fifth of a start.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Training gives BLAS one thread anyway, and the others would spin while NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        app.add_typer(importlib.import_module(f"{__name__}.{_module.name}").commands)
