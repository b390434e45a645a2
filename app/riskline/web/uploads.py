"""A file sent as a request's body, or as the one file of a form."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
from fastapi import Request
from fastapi.concurrency import contextmanager_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from riskline.errors import InvalidError, MalformedError
from riskline.storage import open_steady
from riskline.web.bodies import limit_body
from riskline.web.routing import context_of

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


@asynccontextmanager
async def received_file(request: Request, limit: int | None = None) -> AsyncIterator[Path]:
    """Stream the file to the disk, and lend it. The default limit is that of uploads."""
    context = context_of(request)
    body = limit_body(request, limit or context.settings.max_upload_bytes)
    chunks: AsyncIterator[bytes] = body.stream()
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower() == b"multipart/form-data":
        chunks = _Form().file_in(chunks, options.get(b"boundary", b""))
    async with contextmanager_in_threadpool(context.scratch()) as scratch:  # Deleting takes time.
        path = scratch / "upload"
        async with anyio.wrap_file(open_steady(path)) as file:
            async for chunk in chunks:
                await file.write(chunk)
        if not path.stat().st_size:
            raise InvalidError("The body is empty; with curl, use --data-binary @NAME.")
        yield path


class _Form:
    """Starlette's reader would write the file once more, and not steadily."""

    def __init__(self) -> None:
        self._header = b""
        self._pieces: list[bytes] = []
        self._files = 0
        self._is_in_file = self._has_ended = False

    async def file_in(self, body: AsyncIterator[bytes], boundary: bytes) -> AsyncIterator[bytes]:
        names = ("on_header_value", "on_header_end", "on_part_data", "on_part_end", "on_end")
        callbacks: Any = {name: getattr(self, f"_{name}") for name in names}
        try:
            parser = MultipartParser(boundary, callbacks)
            async for chunk in body:
                parser.write(chunk)
                yield b"".join(self._pieces)
                self._pieces.clear()
        except FormParserError as error:
            raise MalformedError("The body is not a form as its Content-Type says.") from error
        if not self._has_ended:
            raise MalformedError("The form is cut short, or its boundary is not the one declared.")
        if self._files != 1:
            raise InvalidError("The form must hold one file; with curl, use -F file=@NAME.")

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        kind, options = parse_options_header(self._header)
        if kind.lower() == b"form-data" and b"filename" in options:
            self._files, self._is_in_file = self._files + 1, True
        self._header = b""

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._is_in_file:
            self._pieces.append(data[start:end])

    def _on_part_end(self) -> None:
        self._is_in_file = False

    def _on_end(self) -> None:
        self._has_ended = True
