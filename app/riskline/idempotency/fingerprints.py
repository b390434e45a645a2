"""Telling whether two requests are the same, without keeping either."""

import hashlib

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.types import Message


class Fingerprint:
    """Hashes a body as it streams by. The key salts the hashes, and is itself not stored."""

    def __init__(self, request: Request, key: str) -> None:
        self.request = Request(request.scope, self._receive)
        self.query = hashlib.sha256(key.encode() + request.scope["query_string"]).hexdigest()
        self.body: str | None = None
        """Set once all of the body has been read."""
        self.size = 0
        self._source = request.receive
        self._hash = hashlib.sha256(key.encode())
        # A client draws a new boundary each time that it sends the same form.
        self._boundary = parse_options_header(request.headers.get("content-type"))[1].get(
            b"boundary"
        )
        self._held = b""

    async def _receive(self) -> Message:
        message = await self._source()
        if message["type"] == "http.request" and self.body is None:
            self._add(message.get("body", b""))
            if not message.get("more_body"):
                self._hash.update(self._held)
                self.body = self._hash.hexdigest()
        return message

    def _add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self._boundary:
            *parts, last = (self._held + chunk).split(self._boundary)
            self._held = last[-len(self._boundary) :]  # It may be the start of one.
            chunk = b"".join([*parts, last[: -len(self._boundary)]])
        self._hash.update(chunk)
