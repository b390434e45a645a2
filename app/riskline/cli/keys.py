from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from riskline.auth.roles import COMMAND_LINE, Role
from riskline.errors import InvalidError, NotFoundError

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

commands = typer.Typer()
keys = typer.Typer(help="Manage API keys.", no_args_is_help=True)
commands.add_typer(keys, name="keys")

_Name = Annotated[str, typer.Argument(help="The key's name or id.")]
_Expires = Annotated[datetime | None, typer.Option(help="When the new key stops working, in UTC.")]
_Force = Annotated[
    bool, typer.Option("--force", help="Go ahead although no other admin key lasts as long.")
]


@contextmanager
def _transaction() -> Iterator["Session"]:
    from pydantic import ValidationError

    from riskline.startup import open_context

    try:
        with open_context().database.write() as session:
            yield session
    except ValidationError as error:
        faults = (f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise InvalidError("; ".join(faults)) from error


def _ids(session: "Session", name: str) -> list[str]:
    """Oldest first. During a rotation's overlap a name has two keys."""
    from riskline.auth.service import valid_keys
    from riskline.auth.tables import Key

    found = session.scalars(valid_keys().where((Key.name == name) | (Key.id == name)))
    if not (ids := [key.id for key in found]):
        raise NotFoundError("No valid key has that name or id; `riskline keys list` shows them.")
    return ids


@keys.command()
def create(
    name: str,
    role: Annotated[Role, typer.Option()],
    model: Annotated[list[str] | None, typer.Option(help="Limit the key to these models.")] = None,
    expires: _Expires = None,
    requests_per_minute: Annotated[int | None, typer.Option(help="For each API process.")] = None,
) -> None:
    """Make a key and print it. It is not stored, so this is the only time that it is shown."""
    from riskline.auth.schemas import NewKey
    from riskline.auth.service import create_key

    with _transaction() as session:
        new = NewKey(
            name=name,
            role=role,
            models=model or None,
            expires_at=expires,
            requests_per_minute=requests_per_minute,
        )
        _, secret = create_key(session, COMMAND_LINE, **dict(new))
    typer.echo(secret)


@keys.command("list")
def list_keys() -> None:
    """Print each valid key's id, name, role, models and expiry, separated by tabs."""
    from riskline.auth.service import valid_keys

    with _transaction() as session:
        found = session.scalars(valid_keys()).all()
    for key in found:
        models = "all" if key.models is None else ",".join(key.models)
        expiry = key.expires_at.isoformat(timespec="seconds") if key.expires_at else "never"
        typer.echo("\t".join([key.id, key.name, key.role, models, expiry]))


@keys.command()
def rotate(
    name: _Name,
    overlap_hours: Annotated[
        float | None, typer.Option(help="How long the old key still works; by default a day.")
    ] = None,
    expires: _Expires = None,
    force: _Force = False,
) -> None:
    """Print a successor with the same name and rights."""
    from riskline.auth.schemas import Rotation
    from riskline.auth.service import rotate_key

    overlap = {} if overlap_hours is None else {"overlap_hours": overlap_hours}
    with _transaction() as session:
        rotation = dict(Rotation(expires_at=expires, **overlap))
        _, secret = rotate_key(
            session, COMMAND_LINE, _ids(session, name)[-1], **rotation, force=force
        )
    typer.echo(secret)


@keys.command()
def expire(
    name: _Name, at: Annotated[datetime, typer.Argument(help="In UTC.")], force: _Force = False
) -> None:
    """Set when a key stops working."""
    from riskline.auth.schemas import KeyLimits
    from riskline.auth.service import change_key

    with _transaction() as session:
        changes = KeyLimits(expires_at=at).model_dump(exclude_unset=True)
        change_key(session, COMMAND_LINE, _ids(session, name)[-1], changes, force=force)


@keys.command()
def revoke(name: _Name, force: _Force = False) -> None:
    """End a key now. By name, this also ends one that it replaced."""
    from riskline.auth.service import revoke_key

    with _transaction() as session:
        for key_id in _ids(session, name):
            revoke_key(session, COMMAND_LINE, key_id, force=force)
