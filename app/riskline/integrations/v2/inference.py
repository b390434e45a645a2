"""The infer call, as a bare request and response: FastAPI's parameters cost more than scoring."""

import zlib

import msgspec
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from riskline.auth.access import presented_key
from riskline.auth.service import Keyring
from riskline.context import Context
from riskline.errors import MalformedError, NotFoundError
from riskline.integrations.flat_text import failure_text
from riskline.integrations.v2.messages import Inference
from riskline.scoring.core import Scoring
from riskline.web.bodies import limit_body, too_large
from riskline.web.problems import Failure, classify

_JSON_SIZE = b"inference-header-content-length"
_BYTES_READ_ON_THE_LOOP = 1 << 15
_GZIP_OR_DEFLATE = 32 + zlib.MAX_WBITS
_MAX_DIGITS = 9


def error_response(failure: Failure) -> Response:
    status = 400 if failure.status == 422 else failure.status
    body = msgspec.json.encode({"error": failure_text(failure)})
    return Response(body, status, failure.headers, "application/json")


def version_number(version: str | None) -> int | None:
    if version is None:
        return None
    if not (_is_count(version) and int(version)):
        raise NotFoundError("There is no such version; versions are numbered from 1.")
    return int(version)


class Inferring:
    def __init__(self, context: Context) -> None:
        self._keyring = context.service(Keyring)
        self._scoring = context.service(Scoring)
        self._max_bytes = context.settings.max_request_bytes
        self._max_records = context.settings.max_records

    async def answer(self, request: Request, name: str, version: str | None = None) -> Response:
        try:
            return await self._infer(request, name, version)
        except Exception as error:
            return error_response(classify(error))

    async def _infer(self, request: Request, name: str, version: str | None) -> Response:
        headers = dict(request.scope["headers"])
        secret = presented_key(headers.items())
        caller = await self._keyring.authenticate(secret, request.scope.get("client"))
        body = await limit_body(request, self._max_bytes).body()
        served = await self._scoring.find(caller, name, version_number(version))
        if headers.get(b"content-encoding") in (b"gzip", b"deflate"):
            body = await run_in_threadpool(_inflate, body, self._max_bytes)
        arguments = served, body, _json_size(headers.get(_JSON_SIZE), body), self._max_records
        is_small = len(body) <= _BYTES_READ_ON_THE_LOOP
        call = Inference(*arguments) if is_small else await run_in_threadpool(Inference, *arguments)
        answers = await self._scoring.predict(caller, served, call.records, call.options, "v2")
        head, tensors = call.respond(answers)
        if not tensors:
            return Response(head, media_type="application/json")
        size = {_JSON_SIZE.decode(): str(len(head))}
        return Response(b"".join([head, *tensors]), 200, size, "application/octet-stream")


def _is_count(text: str | bytes) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS


def _json_size(size: bytes | None, body: bytes) -> int:
    if size is None:
        return len(body)
    if not _is_count(size) or int(size) > len(body):
        raise MalformedError("Inference-Header-Content-Length must be the JSON's size in bytes.")
    return int(size)


def _inflate(body: bytes, limit: int) -> bytes:
    try:
        body = zlib.decompressobj(_GZIP_OR_DEFLATE).decompress(body, limit + 1)
    except zlib.error as error:
        raise MalformedError("The body is not compressed as its Content-Encoding says.") from error
    if len(body) > limit:
        raise too_large(limit)
    return body
