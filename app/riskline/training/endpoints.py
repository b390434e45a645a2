from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from riskline.auth.access import AnyKey, Trainer
from riskline.jobs.schemas import JobView, accepted
from riskline.registry.schemas import NewVersion
from riskline.training.schemas import PromoteRule, TrainRequest
from riskline.training.service import import_version, submit_training
from riskline.web.bodies import FILE_BODY, receive_file
from riskline.web.routing import AppContext, ModelName, Page, Paging, create_router
from riskline_models.bundle import MAX_UNPACKED_BYTES
from riskline_models.catalog import describe_methods

router = create_router("/v1", "training")


@router.get("/methods")
def list_methods(_: AnyKey, window: Paging) -> Page[dict[str, Any]]:
    """List the methods, with their variants and the JSON Schema of each parameter."""
    methods = describe_methods()
    return window.of(methods[window.offset : window.offset + window.limit], len(methods))


@router.post("/models/{name}/train", status_code=202)
def train_model(
    name: ModelName,
    body: TrainRequest,
    caller: Trainer,
    context: AppContext,
    request: Request,
    response: Response,
) -> JobView:
    """Start training a version. This creates the model if it is new."""
    return accepted(submit_training(context, caller, name, body), request, response)


@router.post("/models/{name}/versions", status_code=201, openapi_extra=FILE_BODY)
async def import_bundle(
    name: ModelName,
    caller: Trainer,
    context: AppContext,
    request: Request,
    promote: PromoteRule = "if_better",
) -> NewVersion:
    """Add a bundle, from an export or from `riskline train`, as a version."""
    with context.scratch() as scratch:
        file = await receive_file(request, scratch, MAX_UNPACKED_BYTES)
        content = await run_in_threadpool(file.read_bytes)
    return await run_in_threadpool(import_version, context, caller, name, content, promote)
