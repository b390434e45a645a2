"""The id that ties an answer to its lines in the log."""

import re
from collections.abc import Callable, Iterable

import structlog
from fastapi import Response

from riskline.database import new_id
from riskline.web.problems import Failure, classify

HEADER = b"x-request-id"

# What proxies make: hex or a UUID. Free text could carry a name or a key into the log.
_PLAIN_ID = re.compile(rb"[0-9A-Fa-f-]{16,64}")

_Headers = Iterable[tuple[bytes, bytes]]


def bind_request_id(headers: _Headers) -> bytes:
    """Add the caller's id, or else a new one, to all that this request logs, and return it."""
    given = next((value for name, value in headers if name == HEADER), b"")
    request_id = given if _PLAIN_ID.fullmatch(given) else new_id().encode()
    structlog.contextvars.bind_contextvars(request_id=request_id.decode())
    return request_id


def refusal(error: Exception, headers: _Headers, shape: Callable[[Failure], Response]) -> Response:
    """Answer a request that has no id yet: a prediction that succeeds never pays for one."""
    request_id = bind_request_id(headers)
    response = shape(classify(error))
    response.raw_headers.append((HEADER, request_id))
    return response
