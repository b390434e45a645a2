from datetime import date
from urllib.parse import parse_qsl

import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from riskline.auth.access import Admin, AnyKey, Scorer
from riskline.context import Context
from riskline.errors import InvalidError, NotFoundError
from riskline.integrations.fhir import store
from riskline.integrations.fhir.assessing import assess, by_size, not_shown, ruled_out
from riskline.integrations.fhir.chart import read_chart
from riskline.integrations.fhir.mapping import Mapping
from riskline.integrations.fhir.routing import FHIR_JSON, OBJECT_BODY, FhirRoute, read_body
from riskline.integrations.fhir.wording import account_of
from riskline.integrations.fhir.writing import PARAMETERS, capability_statement, risk_assessment
from riskline.scoring.core import Scoring
from riskline.web.routing import (
    AppContext,
    ModelName,
    context_of,
    create_router,
)

fhir = APIRouter(prefix="/fhir", tags=["fhir"], route_class=FhirRoute)
mappings = create_router("/v1/models/{name}/fhir", "fhir")


class MappingView(BaseModel):
    mapping: Mapping
    shipped: bool
    faults: list[str]


class PredictQuery(msgspec.Struct, forbid_unknown_fields=True):
    """FastAPI takes longer to read these than a mapping takes to read a chart."""

    model: str
    subject: str | None = None
    as_of: date | None = None
    explain: bool = True

    @classmethod
    def of(cls, request: Request) -> "PredictQuery":
        pairs = parse_qsl(request.scope["query_string"].decode("latin-1"))
        given = {name: value for name, value in pairs if name not in ("_format", "_pretty")}
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            known = ", ".join(cls.__struct_fields__)
            raise InvalidError(f"Invalid query: {error}. It takes {known}.") from error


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
async def predict_from_bundle(request: Request, caller: Scorer) -> Response:
    """Assess the patient in a FHIR R4 Bundle. `probabilityDecimal` is a percentage."""
    context, query = context_of(request), PredictQuery.of(request)
    scoring, body = context.service(Scoring), await read_body(request)
    served = await scoring.find(caller, query.model)
    mapping = context.service(store.Mappings).fitting(served).mapping
    chart = await by_size(len(body), lambda: read_chart(body, query.subject, query.as_of))
    if population := ruled_out(mapping, chart) or not_shown(mapping, chart):
        detail = f"Model {served.name} applies only to {population}."
        raise InvalidError(detail, [{"code": "business-rule", "detail": detail}])
    assessment = await assess(
        scoring, caller, served, mapping, chart, "fhir", explain=query.explain
    )
    if assessment.obstacles:
        faults = [{"code": "required", "detail": note.detail} for note in assessment.obstacles]
        raise InvalidError("The chart does not hold what the model needs.", faults)
    resource = risk_assessment(assessment, account_of(assessment))
    return Response(msgspec.json.encode(resource), media_type=FHIR_JSON)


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
