from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from riskline.auth.access import AnyKey, Reader, Trainer
from riskline.jobs.schemas import JobView, accepted
from riskline.registry.schemas import NewVersion, Number
from riskline.registry.versions import get_model
from riskline.training import revising
from riskline.training.schemas import (
    CutsRequest,
    PromoteRule,
    RecalibrateRequest,
    TrainRequest,
    ValidateRequest,
    ValidationSummary,
    ValidationView,
)
from riskline.training.service import import_version, submit_training
from riskline.web.routing import AppContext, ModelName, Page, Paging, VersionNumber, create_router
from riskline.web.uploads import FILE_BODY, received_file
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
    async with received_file(request, MAX_UNPACKED_BYTES) as file:
        content = await run_in_threadpool(file.read_bytes)
    return await run_in_threadpool(import_version, context, caller, name, content, promote)


@router.post("/models/{name}/versions/{number}/validate", status_code=202)
def validate_version(
    name: ModelName,
    number: VersionNumber,
    body: ValidateRequest,
    caller: Trainer,
    context: AppContext,
    request: Request,
    response: Response,
) -> JobView:
    """Start a full report on the version from other labelled rows."""
    return accepted(
        revising.submit_revision(context, caller, name, number, body), request, response
    )


@router.post("/models/{name}/versions/{number}/recalibrate", status_code=202)
def recalibrate_version(
    name: ModelName,
    number: VersionNumber,
    body: RecalibrateRequest,
    caller: Trainer,
    context: AppContext,
    request: Request,
    response: Response,
) -> JobView:
    """Start a new version whose probabilities suit other labelled rows, without a refit."""
    return accepted(
        revising.submit_revision(context, caller, name, number, body), request, response
    )


@router.post("/models/{name}/versions/{number}/cuts", status_code=201)
def change_cuts(
    name: ModelName, number: VersionNumber, body: CutsRequest, caller: Trainer, context: AppContext
) -> NewVersion:
    """Make a new version with another threshold or other bands, without a refit."""
    return revising.change_cuts(context, caller, name, number, body)


@router.get("/models/{name}/validations")
def list_validations(
    name: ModelName, _: Reader, context: AppContext, window: Paging, version: Number | None = None
) -> Page[ValidationSummary]:
    with context.database.read() as session:
        get_model(session, name)
        query = revising.select_validations(name, version)
        return window.page(session, query, ValidationSummary.model_validate)


@router.get("/models/{name}/validations/{validation_id}")
def read_validation(
    name: ModelName, validation_id: str, _: Reader, context: AppContext
) -> ValidationView:
    with context.database.read() as session:
        return ValidationView.model_validate(revising.get_validation(session, name, validation_id))


@router.get("/models/{name}/validations/{validation_id}/card", response_class=HTMLResponse)
def read_validation_card(
    name: ModelName, validation_id: str, _: Reader, context: AppContext
) -> str:
    """The validation's report as one printable page."""
    from riskline_models.card.page import render_card

    model, number = revising.validated_model(context, name, validation_id)
    return render_card(model, f"{name}, version {number}, validated on other rows")
