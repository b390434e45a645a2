from importlib.metadata import version as package_version
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from sqlalchemy import select

from riskline.auth.access import AnyKey, Scorer
from riskline.context import Context
from riskline.errors import NotFoundError
from riskline.health.endpoints import check_ready
from riskline.integrations.v2.inference import Inferring, error_response, version_number
from riskline.integrations.v2.messages import OUTPUTS, USUAL_OUTPUTS
from riskline.registry.champions import Champions, Served
from riskline.registry.tables import Version
from riskline.scoring.calls import read_call
from riskline.web.problems import Failure
from riskline.web.routing import AppContext, ModelName, Route, context_of

_INFER_DOCUMENT = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"type": "object", "required": ["inputs"]}}},
    },
}


class V2Error(BaseModel):
    error: str


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int] = [-1]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str = "riskline"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class _V2Route(Route):
    def answer_failure(self, request: Request, failure: Failure) -> Response:
        return error_response(failure)


router = APIRouter(
    prefix="/v2",
    tags=["v2"],
    route_class=_V2Route,
    responses={"4XX": {"description": "An error", "model": V2Error}},
)


@router.post("/models/{name}/infer", openapi_extra=_INFER_DOCUMENT)
async def infer_by_name(name: str, request: Request, caller: Scorer) -> Response:
    """Score one input tensor for each field, in JSON or in binary."""
    return await context_of(request).service(Inferring).answer(*await read_call(request, caller))


@router.post("/models/{name}/versions/{version}/infer", openapi_extra=_INFER_DOCUMENT)
async def infer_by_version(name: str, version: str, request: Request, caller: Scorer) -> Response:
    """Score with the version that is named."""
    return await infer_by_name(name, request, caller)


@router.get("")
async def describe_v2_server(_: AnyKey) -> dict[str, Any]:
    extensions = ["binary_tensor_data"]
    return {"name": "riskline", "version": package_version("riskline"), "extensions": extensions}


@router.get("/health/live")
async def check_v2_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
def check_v2_ready(context: AppContext) -> dict[str, bool]:
    check_ready(context)
    return {"live": True, "ready": True}  # The specification names one, KServe's client the other.


@router.get("/models/{name}", name="describe_v2_champion")
@router.get("/models/{name}/versions/{version}")
async def describe_v2_model(
    name: ModelName, _: AnyKey, context: AppContext, version: str | None = None
) -> ModelMetadata:
    served = await context.service(Champions).find(name, version_number(version))
    return await run_in_threadpool(_metadata, context, served)


@router.get("/models/{name}/ready", name="check_v2_champion")
@router.get("/models/{name}/versions/{version}/ready")
async def check_v2_model(
    name: ModelName, _: AnyKey, context: AppContext, version: str | None = None
) -> dict[str, Any]:
    await context.service(Champions).find(name, version_number(version))
    return {"name": name, "ready": True}


@router.api_route("/{rest:path}", methods=["GET", "POST"], include_in_schema=False)
async def refuse_other_v2_calls(_: AnyKey) -> None:
    raise NotFoundError("Of this protocol, GET health and metadata, and POST infer, are served.")


def _metadata(context: Context, served: Served) -> ModelMetadata:
    numbers = select(Version.number).where(Version.model == served.name).order_by(Version.number)
    with context.database.read() as session:
        versions = [str(number) for number in session.scalars(numbers)]
    return ModelMetadata(
        name=served.name,
        versions=versions,
        inputs=[
            TensorMetadata(name=field.name, datatype="FP64" if field.type == "number" else "BYTES")
            for field in served.model.schema.fields
        ],
        outputs=[
            TensorMetadata(name=output.name, datatype=OUTPUTS[output.name][0])
            for output in USUAL_OUTPUTS
        ],
    )
