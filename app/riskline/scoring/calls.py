"""A request for scores and its answer, in a form that needs no framework."""

from typing import NamedTuple

from fastapi import Request, Response

from riskline.auth.roles import Caller
from riskline.web.bodies import limit_body
from riskline.web.routing import context_of

JSON = (b"content-type", b"application/json")


class Address(NamedTuple):
    name: str
    """The model's, or empty where the path names none."""
    version: str | None
    query: bytes


class Call(NamedTuple):
    caller: Caller
    address: Address
    headers: dict[bytes, bytes]


class Reply(Response):
    """A success, without the work that `Response` does on its headers."""

    status_code, background = 200, None

    def __init__(self, body: bytes, *headers: tuple[bytes, bytes]) -> None:
        self.body = body
        self.raw_headers = [*headers, (b"content-length", b"%d" % len(body))]


async def read_call(request: Request, caller: Caller) -> tuple[Call, bytes]:
    """Return the call and its body, for a request that came through FastAPI."""
    scope, path = request.scope, request.path_params
    address = Address(path.get("name", ""), path.get("version"), scope["query_string"])
    return Call(caller, address, dict(scope["headers"])), await read_body(request)


async def read_body(request: Request) -> bytes:
    return await limit_body(request, context_of(request).settings.max_request_bytes).body()
