"""Request bodies, within their limits."""

import codecs
import shutil
from pathlib import Path
from typing import Any, TypeVar

import anyio
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.types import Message

from riskline.errors import InvalidError, MalformedError
from riskline_models.errors import LimitError

_Shape = TypeVar("_Shape", bound=BaseModel)

_BINARY = {"type": "string", "format": "binary"}
FILE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}}},
            "application/octet-stream": {"schema": _BINARY},
        },
    }
}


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


def validate_body(shape: type[_Shape], body: Any) -> _Shape:
    """Check a body that FastAPI did not parse, and fail as it would have."""
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        faults = [fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from error


async def receive_file(request: Request, scratch: Path, limit: int) -> Path:
    """Stream a file, sent as the body or as the one file of a form, into a folder."""
    request, path = limit_body(request, limit), scratch / "upload"
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with request.form(max_files=1, max_fields=20) as form:
            files = [value for value in form.values() if isinstance(value, UploadFile)]
            if not files:
                raise InvalidError("The form holds no file; with curl, use -F file=@NAME.")
            with path.open("wb") as target:
                await run_in_threadpool(shutil.copyfileobj, files[0].file, target)
    else:
        async with await anyio.open_file(path, "wb") as target_file:
            async for chunk in request.stream():
                await target_file.write(chunk)
    if not path.stat().st_size:
        raise InvalidError("The body is empty; with curl, use --data-binary @NAME.")
    return path
