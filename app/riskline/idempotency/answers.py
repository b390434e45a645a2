"""Keeping an answer, and giving it again."""

from typing import Any

import msgspec
from fastapi import Request, Response

from riskline.auth.roles import Caller
from riskline.batch.endpoints import read_result
from riskline.context import Context
from riskline.datasets.endpoints import read_dataset
from riskline.errors import InvalidError
from riskline.idempotency.claims import still_running
from riskline.idempotency.tables import Attempt
from riskline.jobs.queue import get_job
from riskline.jobs.schemas import JobView
from riskline.jobs.tables import UNFINISHED, JobState

_LARGEST_BYTES = 4 << 20
_KEPT_HEADERS = ("content-type", "location")
_SECRETS = ("key", "secret")


def to_keep(response: Response) -> dict[str, Any]:
    """Return the columns that keep an answer: none for a file, or a failure that may pass."""
    status, body = response.status_code, bytes(getattr(response, "body", b""))
    is_json = "json" in response.headers.get("content-type", "") and 0 < len(body) <= _LARGEST_BYTES
    if not is_json or status >= 500 or status == 429:
        return {}
    if any(f'"{name}"'.encode() in body for name in _SECRETS):
        content = msgspec.json.decode(body)
        if isinstance(content, dict):
            body = msgspec.json.encode(content | dict.fromkeys(content.keys() & _SECRETS))
    headers = {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers}
    return {"status": status, "headers": headers, "answer": body.decode()}


def answer_again(context: Context, request: Request, caller: Caller, attempt: Attempt) -> Response:
    """Give the kept answer or, where a crash or an erasure took it, make one from the receipt."""
    receipt = attempt.receipt or {}
    # An error after the work, such as a wait that broke off, must not hide the work.
    if attempt.answer and attempt.status and (attempt.status < 400 or not receipt):
        return Response(attempt.answer, attempt.status, attempt.headers)
    if receipt["action"].endswith(".submitted"):
        return _job_answer(context, request, caller, receipt["job"])
    if receipt["action"] == "dataset.uploaded":
        dataset = read_dataset(receipt["dataset"], caller, context)
        location = request.url_for("read_dataset", dataset_id=dataset.id).path
        return _json(dataset.model_dump_json(), 201, {"Location": location})
    detail = "The request was carried out. Its answer is no longer there."
    return _json(msgspec.json.encode({"detail": detail, "done": receipt}), 200, {})


def _job_answer(context: Context, request: Request, caller: Caller, job_id: str) -> Response:
    with context.database.read() as session:
        job = get_job(session, caller, job_id)
    if not job.payload.get("wait"):
        location = request.url_for("read_job", job_id=job.id).path
        return _json(JobView.of(job).model_dump_json(), 202, {"Location": location})
    if job.state in UNFINISHED:
        raise still_running()
    if job.state != JobState.SUCCEEDED:
        raise InvalidError(f"Job {job.id} is {job.state}. {job.error or ''}")
    return read_result(job.id, caller, context)


def _json(body: str | bytes, status: int, headers: dict[str, str]) -> Response:
    return Response(body, status, headers, "application/json")
