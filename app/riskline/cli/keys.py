from typing import Annotated

import typer

from riskline.auth.roles import Role

commands = typer.Typer()
keys = typer.Typer(help="Manage API keys.", no_args_is_help=True)
commands.add_typer(keys, name="keys")

_ACTOR = "command line"


@keys.command()
def create(
    name: str,
    role: Annotated[Role, typer.Option()],
    model: Annotated[list[str] | None, typer.Option(help="Limit the key to these models.")] = None,
) -> None:
    """Make a key and print it. It is not stored, so this is the only time that it is shown."""
    from riskline.auth.service import create_key
    from riskline.startup import open_context

    with open_context().database.write() as session:
        _, secret = create_key(session, _ACTOR, name, role, model or None)
    typer.echo(secret)
