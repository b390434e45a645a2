"""The routes that score records, reached without ASGI or FastAPI.

It takes only the ordinary request of a known key. Any other goes to FastAPI, whose routes call the
same functions.
"""

import re
from collections.abc import Callable, Coroutine
from functools import lru_cache
from typing import Any, NamedTuple

from fastapi import Response

from riskline.auth.access import presented_key
from riskline.auth.service import Keyring
from riskline.context import Context
from riskline.integrations.crm.calls import FlatScoring, flat_refusal
from riskline.integrations.fhir.operation import PredictOperation
from riskline.integrations.fhir.routing import outcome_response
from riskline.integrations.v2.inference import Inferring, error_response
from riskline.request_ids import refusal
from riskline.scoring.calls import Address, Call
from riskline.scoring.native import Predicting
from riskline.traffic import Traffic
from riskline.web.problems import Failure, problem_response
from riskline.web.protocol import Headers, Respond
from riskline.web.routing import MODEL_NAME_PATTERN

_LARGEST_BYTES = 1 << 20
"""A body is read before its request counts as in flight."""
_KNOWN_PATHS = 1_024
_NAME = f"(?P<name>{MODEL_NAME_PATTERN.strip('^$')})"
_VERSION = r"(?P<version>\d+)"
_PLAIN_QUERY = re.compile(rb"[\w=&./-]{1,200}")


class _Route(NamedTuple):
    path: str
    answer: Callable[[Call, bytes], Coroutine[Any, Any, Response]]
    refuse: Callable[[Failure], Response]


class ScoringShortcut:
    def __init__(self, context: Context, prefix: str) -> None:
        self.max_bytes = min(context.settings.max_request_bytes, _LARGEST_BYTES)
        self._keyring = context.service(Keyring)
        self._traffic = context.service(Traffic)
        predict, infer = context.service(Predicting).answer, context.service(Inferring).answer
        flat, fhir = context.service(FlatScoring).answer, context.service(PredictOperation).answer
        routes = (
            _Route("/v1/models/{name}/predict", predict, problem_response),
            _Route("/v2/models/{name}/infer", infer, error_response),
            _Route("/v2/models/{name}/versions/{version}/infer", infer, error_response),
            _Route("/v1/models/{name}/crm/score", flat, flat_refusal),
            _Route("/fhir/RiskAssessment/$predict", fhir, outcome_response),
        )
        self._patterns = {route: _pattern(prefix, route.path) for route in routes}
        self._find = lru_cache(_KNOWN_PATHS)(self._match)

    def accept(self, url: bytes, headers: Headers) -> tuple[_Route, Call] | None:
        caller = self._keyring.recognise(presented_key(headers.items()))
        path, _, query = url.partition(b"?")  # A query may name a patient, so it is not kept.
        if not caller or b"idempotency-key" in headers or not (found := self._find(path)):
            return None
        route, address = found
        if query and not _PLAIN_QUERY.fullmatch(query):
            return None
        return route, Call(caller, address._replace(query=query) if query else address, headers)

    async def answer(self, accepted: tuple[_Route, Call], body: bytes, respond: Respond) -> None:
        (route, call), entered = accepted, self._traffic.enter()
        try:
            self._traffic.require_room()
            self._keyring.count_request(call.caller)
            response = await route.answer(call, body)
        except Exception as error:
            response = refusal(error, call.headers.items(), route.refuse)
        self._traffic.leave(entered, "POST", route.path, response.status_code)
        respond(response)

    def _match(self, path: bytes) -> tuple[_Route, Address] | None:
        for route, pattern in self._patterns.items():
            if match := pattern.fullmatch(path.decode("latin-1")):
                parts = match.groupdict()
                return route, Address(parts.get("name", ""), parts.get("version"), b"")
        return None


def _pattern(prefix: str, path: str) -> re.Pattern[str]:
    path = path.replace("$", r"\$").format(name=_NAME, version=_VERSION)
    return re.compile(f"(?:{re.escape(prefix)})?{path}", re.ASCII)
