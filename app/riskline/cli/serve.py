import threading
from pathlib import Path
from typing import Annotated

import typer

from riskline.cli._kernels import cache_kernels_in_home

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many API processes to run.")] = 1,
    worker: Annotated[bool, typer.Option(help="Run a worker for jobs beside the API.")] = True,
    tls_cert: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A PEM certificate chain.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Its key, if not in that file.")
    ] = None,
) -> None:
    """Run the API and a worker. A first start installs the starter models and an admin key."""
    if tls_key and not tls_cert:
        raise typer.BadParameter("it needs --tls-cert", param_hint="--tls-key")
    cache_kernels_in_home()
    from riskline import server

    server.serve(host, port, workers, with_worker=worker, tls_cert=tls_cert, tls_key=tls_key)


@commands.command("worker")
def work() -> None:
    """Run a worker alone."""
    cache_kernels_in_home()
    from riskline.startup import open_context
    from riskline.worker import run_worker

    run_worker(open_context(), threading.Event())
