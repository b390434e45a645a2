import typer

from riskline.cli._kernels import cache_kernels_in_home

commands = typer.Typer()


@commands.command("compile")
def compile_now() -> None:
    """Compile the numeric loops now. Otherwise a worker, or their first use, does it."""
    cache_kernels_in_home()
    from riskline.kernels.compiling import compile_kernels

    compile_kernels()
