import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from riskline.auth.access import Admin, AnyKey, Scorer
from riskline.context import Context
from riskline.errors import NotFoundError
from riskline.integrations.fhir import store
from riskline.integrations.fhir.mapping import Mapping
from riskline.integrations.fhir.operation import PredictOperation, PredictQuery
from riskline.integrations.fhir.routing import FHIR_JSON, FhirRoute
from riskline.integrations.fhir.writing import PARAMETERS, capability_statement
from riskline.scoring.calls import read_call
from riskline.web.bodies import OBJECT_BODY
from riskline.web.routing import AppContext, ModelName, create_router

fhir = APIRouter(prefix="/fhir", tags=["fhir"], route_class=FhirRoute)
mappings = create_router("/v1/models/{name}/fhir", "fhir")


class MappingView(BaseModel):
    mapping: Mapping
    shipped: bool
    faults: list[str]


_QUERY = [
    {
        "name": name,
        "in": "query",
        "required": bool(least),
        "description": text,
        "schema": {"type": "boolean" if kind == "boolean" else "string"},
    }
    for name, _, least, kind, text in PARAMETERS
    if name in PredictQuery.__struct_fields__
]


@fhir.post("/RiskAssessment/$predict", openapi_extra=OBJECT_BODY | {"parameters": _QUERY})
async def predict_from_bundle(request: Request, caller: Scorer, context: AppContext) -> Response:
    """Assess the patient in a FHIR R4 Bundle. `probabilityDecimal` is a percentage."""
    return await context.service(PredictOperation).answer(*await read_call(request, caller))


@fhir.get("/metadata")
async def read_capabilities() -> Response:
    """Like the API's other documentation it takes no key, and it names no model."""
    return Response(msgspec.json.encode(capability_statement()), media_type=FHIR_JSON)


@fhir.api_route(
    "/{_:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"], include_in_schema=False
)
async def refuse_other_interactions(_caller: AnyKey) -> None:
    raise NotFoundError(
        "This server has POST /fhir/RiskAssessment/$predict and GET /fhir/metadata."
    )


@mappings.get("", response_model_exclude_defaults=True)
def read_fhir_mapping(name: ModelName, _: AnyKey, context: AppContext) -> MappingView:
    """`faults` lists what a forced promotion has outdated."""
    return _view(context, name)


@mappings.put("", response_model_exclude_defaults=True)
def set_fhir_mapping(
    name: ModelName, body: Mapping, caller: Admin, context: AppContext
) -> MappingView:
    with context.database.write() as session:
        store.set_mapping(session, caller, name, body)
    context.snapshots.refresh()
    return _view(context, name)


@mappings.delete("", status_code=204)
def remove_fhir_mapping(name: ModelName, caller: Admin, context: AppContext) -> None:
    """A starter returns to its shipped mapping."""
    with context.database.write() as session:
        store.remove_mapping(session, caller, name)
    context.snapshots.refresh()


def _view(context: Context, name: str) -> MappingView:
    with context.database.read() as session:
        stored, faults = store.get_mapping(session, name)
    return MappingView(mapping=stored.mapping, shipped=stored.shipped, faults=faults)


router = APIRouter()
router.include_router(fhir)
router.include_router(mappings)
