from datetime import datetime
from typing import Any

from fastapi import Request, Response
from pydantic import Field

from riskline.jobs.tables import Job, JobState
from riskline.web.routing import View


class JobView(View):
    id: str
    kind: str
    model: str
    state: JobState
    progress: float = Field(description="From 0 to 1.")
    stage: str | None
    error: str | None
    result: dict[str, Any] | None
    recipe: dict[str, Any] | None = Field(None, description="Of a training job, as resolved.")
    created_by: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @classmethod
    def of(cls, job: Job) -> "JobView":
        return cls.model_validate(job).model_copy(update={"recipe": job.payload.get("recipe")})


def accepted(job: Job, request: Request, response: Response) -> JobView:
    """Answer a request that started a job."""
    response.headers["Location"] = request.url_for("read_job", job_id=job.id).path
    return JobView.of(job)
