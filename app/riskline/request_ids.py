"""The id that ties an answer to its lines in the log."""

import re

import structlog
from starlette.types import Receive, Scope, Send

from riskline.database import new_id
from riskline.web.problems import classify, problem_response

HEADER = b"x-request-id"

# What proxies make: hex or a UUID. Free text could carry a name or a key into the log.
_PLAIN_ID = re.compile(rb"[0-9A-Fa-f-]{16,64}")


def bind_request_id(scope: Scope) -> bytes:
    """Add the caller's id, or else a new one, to all that this request logs, and return it."""
    given: bytes = next((value for name, value in scope["headers"] if name == HEADER), b"")
    request_id = given if _PLAIN_ID.fullmatch(given) else new_id().encode()
    structlog.contextvars.bind_contextvars(request_id=request_id.decode())
    return request_id


async def answer_problem(error: Exception, scope: Scope, receive: Receive, send: Send) -> int:
    """Answer a request that has no id yet: a prediction that succeeds never pays for one."""
    request_id = bind_request_id(scope)
    response = problem_response(classify(error))
    response.raw_headers.append((HEADER, request_id))
    await response(scope, receive, send)
    return response.status_code
