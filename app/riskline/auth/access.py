"""Permissions as parameter types. A route's `{name}` is checked against the key's models."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer

from riskline.auth.roles import Caller, Permission
from riskline.auth.service import Keyring
from riskline.web.routing import context_of

_BEARER = HTTPBearer(auto_error=False, scheme_name="key")


def presented_key(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    for name, value in headers:
        if name == b"x-api-key":
            return value.strip()
        if name == b"authorization" and value[:7].lower() == b"bearer ":
            return value[7:].strip()
    return b""


def _allowed_to(permission: Permission) -> Any:
    async def authorise(request: Request, _documented: Annotated[Any, Security(_BEARER)]) -> Caller:
        keyring = context_of(request).service(Keyring)
        caller = await keyring.authenticate(presented_key(request.scope["headers"]))
        caller.require(permission, request.path_params.get("name"))
        return caller

    return Depends(authorise)


AnyKey = Annotated[Caller, _allowed_to(Permission.DESCRIBE)]
Reader = Annotated[Caller, _allowed_to(Permission.READ)]
Scorer = Annotated[Caller, _allowed_to(Permission.SCORE)]
Trainer = Annotated[Caller, _allowed_to(Permission.TRAIN)]
Admin = Annotated[Caller, _allowed_to(Permission.ADMINISTER)]
