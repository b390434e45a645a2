"""The flat call: one bare record in, and one flat score out."""

from datetime import date
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from riskline.auth.roles import Permission
from riskline.context import Context
from riskline.errors import InvalidError
from riskline.integrations.crm.scores import Refusal, Score
from riskline.integrations.crm.swagger import ALLOW_MISSING, EXPLAIN
from riskline.integrations.flat_text import listed
from riskline.scoring.calls import JSON, Call, Reply
from riskline.scoring.core import Options, Scoring
from riskline.web.bodies import parse_json, validate_part
from riskline.web.problems import Failure

_KNOWN_QUERIES = 64


class FlatOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    explain: bool = Field(True, description=EXPLAIN)
    allow_missing: bool = Field(False, description=ALLOW_MISSING)
    as_of: date | None = Field(None, description="The day that dates are measured from")


def flat_refusal(failure: Failure) -> Response:
    """The importers map neither a problem's media type nor its list of errors."""
    text = listed([fault["detail"] for fault in failure.errors]) or failure.detail
    body = Refusal(status=failure.status, error=text).model_dump_json()
    return Response(body, failure.status, failure.headers, "application/json")


class FlatScoring:
    def __init__(self, context: Context) -> None:
        self._scoring = context.service(Scoring)

    async def answer(self, call: Call, body: bytes) -> Reply:
        caller, (name, _, query), _ = call
        caller.require(Permission.SCORE, name)  # Before the request is judged.
        asked, record = _read_options(query), _read_record(body, name)
        served = await self._scoring.find(caller, name)
        allow_missing = asked.allow_missing or record.get("allow_missing") is True
        options = Options(asked.explain, allow_missing, as_of=asked.as_of)
        [answer] = await self._scoring.predict(caller, served, [record], options, "crm")
        return Reply(Score.of(served, answer).model_dump_json().encode(), JSON)


@lru_cache(_KNOWN_QUERIES)
def _read_options(query: bytes) -> FlatOptions:
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    return validate_part(FlatOptions, dict(pairs), "query")


def _read_record(body: bytes, name: str) -> dict[str, Any]:
    record = parse_json(body) if body else None
    if type(record) is not dict or type(record.get("records")) is list:
        raise InvalidError(
            f"Send one bare record as the body; lists go to /v1/models/{name}/predict."
        )
    return record
