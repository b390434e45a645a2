"""Errors as HTTP statuses, and as RFC 9457 problems."""

from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import msgspec
import structlog
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import DataError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from riskline import errors
from riskline_models.errors import LimitError, RisklineError

MEDIA_TYPE = "application/problem+json"

_STATUSES: dict[type[Exception], int] = {
    errors.MalformedError: 400,
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    LimitError: 413,
    errors.BusyError: 429,
    errors.UnavailableError: 503,
    RisklineError: 422,
}

log = structlog.get_logger()


class ProblemError(BaseModel):
    detail: str
    pointer: str | None = None
    record: int | None = None
    field: str | None = None


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    errors: list[ProblemError] = []


@dataclass(frozen=True)
class Failure:
    """An error in the terms that every protocol's error shape is made from."""

    status: int
    detail: str
    errors: list[dict[str, Any]] = field(default_factory=list)
    retry_after: int = 1

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": str(self.retry_after)} if self.status in (429, 503) else {}


def classify(error: Exception) -> Failure:
    """Say what went wrong in words that are safe to send; log what is not the caller's doing."""
    match error:
        case RisklineError():
            status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
            faults, wait = getattr(error, "errors", []), getattr(error, "retry_after", 1)
            return Failure(status, str(error), faults, wait)
        case RequestValidationError():
            return _invalid_request(error)
        case HTTPException():
            return Failure(error.status_code, error.detail)
        case ClientDisconnect():
            return Failure(400, "The connection closed before the request was complete.")
        case DataError():
            return Failure(422, "A value cannot be stored: it is too large or holds a NUL.")
        case OperationalError() | InterfaceError() | PoolTimeoutError():
            log.error("database_unavailable", exc_info=error)
            return Failure(503, "The database is unavailable or full. Try again.")
        case OSError():
            log.error("storage_unavailable", exc_info=error)
            return Failure(503, "Storage is unavailable or full. Try again.")
    log.error("request_failed", exc_info=error)
    return Failure(500, "The service failed; its log says where.")


def problem_response(failure: Failure) -> Response:
    body = {
        "type": "about:blank",
        "title": HTTPStatus(failure.status).phrase,
        "status": failure.status,
        "detail": failure.detail,
        "errors": failure.errors,
    }
    return Response(msgspec.json.encode(body), failure.status, failure.headers, MEDIA_TYPE)


def _invalid_request(error: RequestValidationError) -> Failure:
    faults = []
    for fault in error.errors():
        place, *path = (str(part).encode(errors="replace").decode() for part in fault["loc"])
        name = ".".join(path) or place
        faults.append({"field": name, "detail": f"{name}: {fault['msg']}"})
        if place == "body":
            faults[-1]["pointer"] = pointer(*path)
    return Failure(422, "; ".join(fault["detail"] for fault in faults[:5]), faults)


def pointer(*path: str | int) -> str:
    """Write an RFC 6901 pointer into the request's body."""
    return "#" + "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)
