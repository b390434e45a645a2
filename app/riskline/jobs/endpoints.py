from riskline.auth.access import AnyKey
from riskline.jobs import queue
from riskline.jobs.schemas import JobView
from riskline.jobs.tables import Job, JobState
from riskline.web.routing import AppContext, Page, Paging, create_router

router = create_router("/v1/jobs", "jobs")


@router.get("")
def list_jobs(
    caller: AnyKey,
    context: AppContext,
    window: Paging,
    model: str | None = None,
    state: JobState | None = None,
) -> Page[JobView]:
    query = queue.visible_jobs(caller)
    if model is not None:
        query = query.where(Job.model == model)
    if state is not None:
        query = query.where(Job.state == state)
    with context.database.read() as session:
        return window.page(session, query, JobView.of)


@router.get("/{job_id}")
def read_job(job_id: str, caller: AnyKey, context: AppContext) -> JobView:
    with context.database.read() as session:
        job = queue.get_job(session, caller, job_id)
    if job.state == JobState.SUCCEEDED:  # Whoever reads of a promotion is served by it next.
        context.snapshots.refresh()
    return JobView.of(job)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, caller: AnyKey, context: AppContext) -> JobView:
    return JobView.of(queue.cancel(context, caller, job_id))
