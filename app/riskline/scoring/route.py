"""The native predict route, as plain ASGI: a FastAPI route costs more than scoring does."""

from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from riskline.auth.access import presented_key
from riskline.auth.roles import Permission
from riskline.auth.service import Keyring
from riskline.context import Context
from riskline.errors import InvalidError
from riskline.registry.champions import Champions
from riskline.request_ids import answer_problem
from riskline.scoring.clean import decode_clean
from riskline.scoring.core import Answer, Options, Records, Scoring
from riskline.web.bodies import parse_json, too_large
from riskline.web.problems import pointer
from riskline.web.routing import LARGEST_INTEGER
from riskline_models.encoding import Record

_JSON = (b"content-type", b"application/json")
_BARE_RECORD_OPTIONS = ("explain", "allow_missing")
_encode = msgspec.json.Encoder().encode


class RequestOptions(Options, frozen=True):
    version: Annotated[int, msgspec.Meta(ge=1, le=LARGEST_INTEGER)] | None = None


class Reply(msgspec.Struct, omit_defaults=True, gc=False):
    model: str
    version: int
    predictions: list[Answer]
    starter: bool = False


_DEFAULTS = RequestOptions()


class PredictRoute:
    def __init__(self, context: Context) -> None:
        self._keyring = context.service(Keyring)
        self._champions = context.service(Champions)
        self._scoring = context.service(Scoring)
        self._max_bytes = context.settings.max_request_bytes

    async def __call__(self, name: str, scope: Scope, receive: Receive, send: Send) -> int:
        """Answer a request, and return the status."""
        try:
            secret = presented_key(scope["headers"])
            caller = await self._keyring.authenticate(secret, scope.get("client"))
            caller.require(Permission.SCORE, name)
            body, query = await self._read_body(receive), scope["query_string"]
            records: Records
            options: Options
            served = self._champions.serving.get(name)
            if served and not query and (clean := decode_clean(served, body)):
                records, options = clean.records, clean
            else:
                records, asked = _read_request(parse_json(body), query)
                options, served = asked, await self._champions.find(name, asked.version)
            answers = await self._scoring.predict(caller, served, records, options, "api")
            reply = _encode(Reply(name, served.version, answers, served.starter))
        except Exception as error:
            return await answer_problem(error, scope, receive, send)
        headers = [_JSON, (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})
        return 200

    async def _read_body(self, receive: Receive) -> bytes:
        parts, size = [], 0
        while True:
            message = await receive()
            if message["type"] != "http.request":
                raise ClientDisconnect
            parts.append(message["body"])
            if (size := size + len(parts[-1])) > self._max_bytes:
                raise too_large(self._max_bytes)
            if not message["more_body"]:
                return b"".join(parts)


def _read_request(body: Any, query: bytes) -> tuple[list[Record], RequestOptions]:
    """Take `{"records": [...]}` with its options, a bare list, or one bare record."""
    if type(body) is not dict:
        records, given = body, {}
    elif "records" in body:
        records, given = body.pop("records"), body
    else:
        records = [body]
        given = {name: True for name in _BARE_RECORD_OPTIONS if body.get(name) is True}
    if type(records) is not list or not records:
        raise InvalidError('Send one record, or {"records": [...]} with at least one.')
    for row, record in enumerate(records):
        if type(record) is not dict:
            fault = {"record": row, "pointer": pointer("records", row), "detail": "not an object"}
            raise InvalidError(f"Record {row} must be an object of fields and values.", [fault])
    if query:
        given = dict(parse_qsl(query.decode("latin-1"))) | given
    try:
        return records, msgspec.convert(given, RequestOptions, strict=False) if given else _DEFAULTS
    except msgspec.ValidationError as error:
        known = ", ".join(RequestOptions.__struct_fields__)
        raise InvalidError(f"Invalid option: {error}. The options are {known}.") from error
