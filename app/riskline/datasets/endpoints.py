from datetime import datetime
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from riskline.auth.access import Trainer
from riskline.datasets.service import add_dataset, get_dataset, visible_datasets
from riskline.web.routing import AppContext, Page, Paging, View, create_router
from riskline.web.uploads import FILE_BODY, received_file
from riskline_models.tables import ReadOptions

router = create_router("/v1/datasets", "datasets")


class UploadOptions(ReadOptions):
    name: str | None = Field(None, max_length=200, description="A label to find it by.")


class DatasetView(View):
    id: str
    name: str | None
    rows: int
    columns: list[dict[str, Any]]
    notes: list[str]
    created_by: str
    created_at: datetime


@router.post("", status_code=201, openapi_extra=FILE_BODY)
async def upload_dataset(
    request: Request,
    response: Response,
    options: Annotated[UploadOptions, Query()],
    caller: Trainer,
    context: AppContext,
) -> DatasetView:
    """Take a table as the body, as a form's file, or as `{"records": [...]}`."""
    async with received_file(request) as file:
        dataset = await run_in_threadpool(add_dataset, context, caller, file, options, options.name)
    response.headers["Location"] = request.url_for("read_dataset", dataset_id=dataset.id).path
    return DatasetView.model_validate(dataset)


@router.get("")
def list_datasets(caller: Trainer, context: AppContext, window: Paging) -> Page[DatasetView]:
    with context.database.read() as session:
        datasets = visible_datasets(session, caller)
    shown = datasets[window.offset : window.offset + window.limit]
    return window.of([DatasetView.model_validate(dataset) for dataset in shown], len(datasets))


@router.get("/{dataset_id}")
def read_dataset(dataset_id: str, caller: Trainer, context: AppContext) -> DatasetView:
    with context.database.read() as session:
        return DatasetView.model_validate(get_dataset(session, caller, dataset_id))
