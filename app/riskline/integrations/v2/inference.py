"""The infer call: its compression, its binary part and its errors."""

import contextlib
import zlib
from functools import partial

import msgspec
from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from riskline.context import Context
from riskline.errors import MalformedError, NotFoundError
from riskline.integrations.flat_text import failure_text
from riskline.integrations.v2.messages import Inference
from riskline.scoring.calls import JSON, Call, Reply
from riskline.scoring.core import Answer, Scoring
from riskline.web.bodies import too_large
from riskline.web.problems import Failure

_JSON_SIZE = b"inference-header-content-length"
_BINARY = (b"content-type", b"application/octet-stream")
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
        self._scoring = context.service(Scoring)
        self._max_bytes = context.settings.max_request_bytes
        self._max_records = context.settings.max_records

    async def answer(self, call: Call, body: bytes) -> Reply:
        caller, (name, version, _), headers = call
        served = await self._scoring.find(caller, name, version_number(version))
        if headers.get(b"content-encoding") in (b"gzip", b"deflate"):
            body = await run_in_threadpool(_inflate, body, self._max_bytes)
        arguments = served, body, _json_size(headers.get(_JSON_SIZE), body), self._max_records
        is_small = len(body) <= _BYTES_READ_ON_THE_LOOP
        asked = (
            Inference(*arguments) if is_small else await run_in_threadpool(Inference, *arguments)
        )
        write = partial(_write, asked)
        return await self._scoring.reply(caller, served, asked.records, asked.options, "v2", write)


def _write(asked: Inference, answers: list[Answer]) -> Reply:
    head, tensors = asked.respond(answers)
    if not tensors:
        return Reply(head, JSON)
    return Reply(b"".join([head, *tensors]), _BINARY, (_JSON_SIZE, b"%d" % len(head)))


def _is_count(text: str | bytes) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS


def _json_size(size: bytes | None, body: bytes) -> int:
    if size is None:
        return len(body)
    if not _is_count(size) or int(size) > len(body):
        raise MalformedError("Inference-Header-Content-Length must be the JSON's size in bytes.")
    return int(size)


def _inflate(body: bytes, limit: int) -> bytes:
    inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)
    with contextlib.suppress(zlib.error):
        if len(body := inflater.decompress(body, limit + 1)) > limit:
            raise too_large(limit)
    if not inflater.eof:
        raise MalformedError("The body is not compressed as its Content-Encoding says.")
    return body
