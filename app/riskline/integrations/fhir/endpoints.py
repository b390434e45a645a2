from datetime import date
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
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
from riskline.integrations.fhir.writing import capability_statement, risk_assessment
from riskline.scoring.core import Scoring
from riskline.web.routing import (
    MODEL_NAME_PATTERN,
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


@fhir.post("/RiskAssessment/$predict", openapi_extra=OBJECT_BODY)
async def predict_from_bundle(
    request: Request,
    caller: Scorer,
    model: Annotated[str, Query(pattern=MODEL_NAME_PATTERN, examples=["cardio"])],
    subject: str | None = None,
    as_of: date | None = None,
    explain: bool = True,
) -> Response:
    """Assess the patient in a FHIR R4 Bundle. `probabilityDecimal` is a percentage."""
    context = context_of(request)
    scoring, body = context.service(Scoring), await read_body(request)
    served = await scoring.find(caller, model)
    mapping = context.service(store.Mappings).fitting(served).mapping
    chart = await by_size(len(body), lambda: read_chart(body, subject, as_of))
    if population := ruled_out(mapping, chart) or not_shown(mapping, chart):
        detail = f"Model {model} applies only to {population}."
        raise InvalidError(detail, [{"code": "business-rule", "detail": detail}])
    assessment = await assess(scoring, caller, served, mapping, chart, "fhir", explain=explain)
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
