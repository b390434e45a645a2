"""Request bodies, within their limits."""

import codecs
from typing import Any, TypeVar

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.types import Message

from riskline.errors import MalformedError
from riskline_models.errors import LimitError

OBJECT_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"type": "object"}}},
    }
}

_Shape = TypeVar("_Shape", bound=BaseModel)


def too_large(limit: int) -> LimitError:
    return LimitError(f"The request's body is larger than the limit of {limit:,} bytes.")


def limit_body(request: Request, limit: int) -> Request:
    """Return the same request, whose body can be read only up to a size."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large(limit)
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise too_large(limit)
        return message

    return Request(request.scope, receive)


def parse_json(body: bytes) -> Any:
    """NaN and Infinity pass, so that errors can name their field."""
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise LimitError("The JSON is nested past the limit of 200 levels.") from error
        raise MalformedError(f"The body is not valid JSON: {error}.") from error


def validate_part(shape: type[_Shape], given: Any, part: str = "body") -> _Shape:
    """Check a part of a request that FastAPI did not parse, and fail as it would have."""
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        faults = [fault | {"loc": (part, *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from error
