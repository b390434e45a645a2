"""Routes that answer errors as OperationOutcomes."""

import msgspec
from fastapi import Request, Response

from riskline.integrations.fhir.writing import operation_outcome
from riskline.web.problems import Failure
from riskline.web.routing import Route

FHIR_JSON = "application/fhir+json"


def outcome_response(failure: Failure, media_type: str = FHIR_JSON) -> Response:
    body = msgspec.json.encode(operation_outcome(failure))
    return Response(body, failure.status, failure.headers, media_type)


class FhirRoute(Route):
    media_type = FHIR_JSON

    def answer_failure(self, request: Request, failure: Failure) -> Response:
        return outcome_response(failure, self.media_type)
