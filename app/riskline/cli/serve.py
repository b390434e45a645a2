import threading
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many API processes to run.")] = 1,
    worker: Annotated[bool, typer.Option(help="Run a worker for jobs beside the API.")] = True,
) -> None:
    """Run the API and a worker. A first start installs the starter models and an admin key."""
    from riskline import server

    server.serve(host, port, workers, with_worker=worker)


@commands.command("worker")
def work() -> None:
    """Run a worker alone."""
    from riskline.startup import open_context
    from riskline.worker import run_worker

    run_worker(open_context(), threading.Event())
