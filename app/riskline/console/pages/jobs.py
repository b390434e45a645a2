"""Jobs, and scoring a file, which is one."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool

from riskline.auth.roles import Permission
from riskline.batch.endpoints import read_result
from riskline.batch.schemas import BatchOptions
from riskline.batch.service import open_result, submit_batch
from riskline.console.visits import AnyKey, Scorer, page_router
from riskline.datasets.apart import SMALL_BYTES, run_apart
from riskline.errors import ConflictError
from riskline.jobs import endpoints as api
from riskline.jobs import queue
from riskline.jobs.tables import Job, JobState
from riskline.registry.versions import get_champion, get_model
from riskline.web.routing import ModelName, Paging, Window
from riskline.web.uploads import received_file

router = page_router()

_RECENT_FILES = 10
_RANKS_A_PAGE, _MOST_RANKS = 25, 1_000


@router.get("/jobs")
def show_jobs(visit: AnyKey, window: Paging, state: JobState | None = None) -> Response:
    page = api.list_jobs(visit.caller, visit.context, window, state=state)
    return visit.show("jobs.html", page=page, state=state, states=list(JobState))


@router.get("/jobs/{job_id}")
def show_job(job_id: str, visit: AnyKey) -> Response:
    caller = visit.caller
    with visit.context.database.read() as session:
        job = queue.get_job(session, caller, job_id)
    needed = Permission.SCORE if job.created_by == caller.name else Permission.TRAIN
    return visit.show("job.html", job=job, in_control=caller.may(needed))


@router.post("/jobs/{job_id}/cancel")
def cancel(job_id: str, visit: AnyKey) -> Response:
    job = queue.cancel(visit.context, visit.caller, job_id)
    return visit.go_to(f"/jobs/{job.id}")


@router.get("/models/{name}/score")
def show_scoring(name: ModelName, visit: Scorer) -> Response:
    scored = queue.visible_jobs(visit.caller).where(Job.model == name, Job.kind == "batch")
    with visit.context.database.read() as session:
        return visit.show(
            "score.html",
            model=get_model(session, name),
            champion=get_champion(session, name),
            jobs=session.scalars(scored.limit(_RECENT_FILES)).all(),
        )


@router.post("/models/{name}/score")
async def score_upload(
    name: ModelName, visit: Scorer, options: Annotated[BatchOptions, Query()]
) -> Response:
    context = visit.context
    async with received_file(visit.request) as file:
        job = await run_in_threadpool(submit_batch, context, visit.caller, name, options, file)
    return visit.go_to(f"/jobs/{job.id}")


@router.get("/jobs/{job_id}/result")
def download_result(job_id: str, visit: Scorer) -> Response:
    return read_result(job_id, visit.caller, visit.context)


@router.get("/jobs/{job_id}/ranking")
def show_ranking(
    job_id: str, visit: Scorer, offset: Annotated[int, Query(ge=0, lt=_MOST_RANKS)] = 0
) -> Response:
    """Rank anew each time: a kept copy would escape erasure and retention."""
    from riskline.console.files import rank_result

    context = visit.context
    job, key = open_result(context, visit.caller, job_id)
    if (format := job.payload["format"]) == "xlsx":
        raise ConflictError("A workbook is not ranked here. Download it, and sort by probability.")
    with context.scratch() as scratch:
        file = context.storage.path(key, scratch)
        arguments = str(file), format, offset + _RANKS_A_PAGE
        if file.stat().st_size < SMALL_BYTES:
            ranking = rank_result(*arguments)
        else:
            ranking = run_apart(context, rank_result, *arguments)
    ranked = min(sum(ranking["bands"].values()), _MOST_RANKS)
    page = Window(_RANKS_A_PAGE, offset).of(ranking["top"][offset:], ranked)
    return visit.show("ranking.html", job=job, page=page, **ranking)
