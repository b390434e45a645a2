"""Permissions as parameter types. A route's `{name}` is checked against the key's models."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer

from riskline.auth.roles import Caller, Permission
from riskline.auth.service import Keyring
from riskline.web.routing import Guard, context_of

_BEARER = HTTPBearer(auto_error=False, scheme_name="key")
_CALLER = "riskline.caller"


def presented_key(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    for name, value in headers:
        if name == b"x-api-key":
            return value.strip()
        if name == b"authorization" and value[:7].lower() == b"bearer ":
            return value[7:].strip()
    return b""


class _AllowedTo(Guard):
    def __init__(self, permission: Permission) -> None:
        self._permission = permission

    async def admit(self, request: Request) -> Caller:
        caller: Caller | None = request.scope.get(_CALLER)
        if caller is None:  # A request counts once against its key's rate.
            secret = presented_key(request.scope["headers"])
            caller = await context_of(request).service(Keyring).authenticate(secret, request.client)
            request.scope[_CALLER] = caller
        caller.require(self._permission, request.path_params.get("name"))
        return caller

    async def __call__(self, request: Request, _: Annotated[Any, Security(_BEARER)]) -> Caller:
        return await self.admit(request)


AnyKey = Annotated[Caller, Depends(_AllowedTo(Permission.DESCRIBE))]
Reader = Annotated[Caller, Depends(_AllowedTo(Permission.READ))]
Scorer = Annotated[Caller, Depends(_AllowedTo(Permission.SCORE))]
Trainer = Annotated[Caller, Depends(_AllowedTo(Permission.TRAIN))]
Admin = Annotated[Caller, Depends(_AllowedTo(Permission.ADMINISTER))]
