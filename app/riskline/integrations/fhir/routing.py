"""Routes that read their own bodies and answer errors as OperationOutcomes."""

from typing import Any

import msgspec
from fastapi import Request, Response

from riskline.integrations.fhir.writing import operation_outcome
from riskline.web.bodies import limit_body
from riskline.web.problems import Failure
from riskline.web.routing import Route, context_of

FHIR_JSON = "application/fhir+json"
OBJECT_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"type": "object"}}},
    }
}


class FhirRoute(Route):
    media_type = FHIR_JSON

    def answer_failure(self, request: Request, failure: Failure) -> Response:
        body = msgspec.json.encode(operation_outcome(failure))
        return Response(body, failure.status, failure.headers, self.media_type)


async def read_body(request: Request) -> bytes:
    return await limit_body(request, context_of(request).settings.max_request_bytes).body()
