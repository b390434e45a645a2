"""The native predict route's request and answer."""

from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec

from riskline.auth.roles import Permission
from riskline.context import Context
from riskline.errors import InvalidError
from riskline.registry.champions import Champions, Served
from riskline.scoring.calls import JSON, Call, Reply
from riskline.scoring.clean import decode_clean
from riskline.scoring.core import Answer, Options, Records, Scoring
from riskline.web.bodies import parse_json
from riskline.web.problems import pointer
from riskline.web.routing import LARGEST_INTEGER
from riskline_models.encoding import Record

_BARE_RECORD_OPTIONS = ("explain", "allow_missing")
_encode = msgspec.json.Encoder().encode


class RequestOptions(Options, frozen=True):
    version: Annotated[int, msgspec.Meta(ge=1, le=LARGEST_INTEGER)] | None = None


class Predictions(msgspec.Struct, omit_defaults=True, gc=False):
    model: str
    version: int
    predictions: list[Answer]
    starter: bool = False


_DEFAULTS = RequestOptions()


class Predicting:
    def __init__(self, context: Context) -> None:
        self._champions = context.service(Champions)
        self._scoring = context.service(Scoring)

    async def answer(self, call: Call, body: bytes) -> Reply:
        caller, (name, _, query), _ = call
        caller.require(Permission.SCORE, name)
        records: Records
        options: Options
        served = self._champions.serving.get(name)
        if served and not query and (clean := decode_clean(served, body)):
            records, options = clean.records, clean
        else:
            records, asked = _read_request(parse_json(body), query)
            options, served = asked, await self._champions.find(name, asked.version)
        return await self._scoring.reply(
            caller, served, records, options, "api", partial(_write, served)
        )


def _write(served: Served, answers: list[Answer]) -> Reply:
    return Reply(_encode(Predictions(served.name, served.version, answers, served.starter)), JSON)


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
