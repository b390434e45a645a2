import asyncio
from itertools import chain
from pathlib import Path
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from riskline.auth.access import Scorer
from riskline.auth.roles import Caller
from riskline.batch.schemas import BatchOptions, DatasetBatch
from riskline.batch.service import open_result, submit_batch
from riskline.context import Context
from riskline.errors import InvalidError, MalformedError
from riskline.jobs.queue import get_job
from riskline.jobs.schemas import JobView, accepted
from riskline.jobs.tables import UNFINISHED, Job, JobState
from riskline.web.bodies import parse_json, validate_part
from riskline.web.routing import AppContext, ModelName, create_router
from riskline.web.uploads import FILE_BODY, received_file

router = create_router("/v1", "batch")

_LARGEST_REFERENCE_BYTES = 4_096
_POLL_SECONDS = 0.05
_MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@router.post(
    "/models/{name}/batch", status_code=202, response_model=JobView, openapi_extra=FILE_BODY
)
async def score_batch(
    name: ModelName,
    options: Annotated[BatchOptions, Query()],
    caller: Scorer,
    context: AppContext,
    request: Request,
    response: Response,
) -> JobView | Response:
    """Score a file, which is not kept, or `{"dataset": ID}`."""
    async with received_file(request) as file:
        reference = _dataset_reference(file, options)
        options, source = (reference, None) if reference else (options, file)
        job = await run_in_threadpool(submit_batch, context, caller, name, options, source)
    if not options.wait:
        return accepted(job, request, response)
    while job.state in UNFINISHED and not await request.is_disconnected():
        await asyncio.sleep(_POLL_SECONDS)
        job = await run_in_threadpool(_reload, context, caller, job)
    if job.state != JobState.SUCCEEDED:
        where = f" The result is at /v1/jobs/{job.id}/result." if job.result_file else ""
        raise InvalidError(f"Job {job.id} is {job.state}. {job.error or ''}{where}")
    return await run_in_threadpool(read_result, job.id, caller, context)


@router.get("/jobs/{job_id}/result", response_class=Response)
def read_result(job_id: str, caller: Scorer, context: AppContext) -> Response:
    """Download a batch job's scored file."""
    job, file = open_result(context, caller, job_id)
    chunks, kind = context.storage.chunks(file), job.payload["format"]
    first = next(chunks, b"")  # A storage failure is an error while one can still be sent.
    headers = {"Content-Disposition": f'attachment; filename="{job.model}-{job.id}.{kind}"'}
    return StreamingResponse(chain([first], chunks), headers=headers, media_type=_MEDIA_TYPES[kind])


def _dataset_reference(file: Path, options: BatchOptions) -> DatasetBatch | None:
    if file.stat().st_size > _LARGEST_REFERENCE_BYTES:
        return None
    try:
        body = parse_json(file.read_bytes())
    except MalformedError:
        return None
    if not isinstance(body, dict) or "dataset" not in body:
        return None
    return validate_part(DatasetBatch, dict(options) | body)


def _reload(context: Context, caller: Caller, job: Job) -> Job:
    with context.database.read() as session:
        return get_job(session, caller, job.id)
