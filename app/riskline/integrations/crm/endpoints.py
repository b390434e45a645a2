from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from riskline.auth.access import AnyKey, Scorer
from riskline.integrations.crm.calls import FlatOptions, FlatScoring, flat_refusal
from riskline.integrations.crm.scores import Refusal, Score
from riskline.integrations.crm.swagger import swagger_document
from riskline.registry.champions import Champions
from riskline.scoring.calls import read_call
from riskline.web.bodies import OBJECT_BODY
from riskline.web.problems import Failure
from riskline.web.routing import AppContext, ModelName, Route


class _CrmRoute(Route):
    def answer_failure(self, request: Request, failure: Failure) -> Response:
        return flat_refusal(failure)


router = APIRouter(
    prefix="/v1/models/{name}/crm",
    tags=["crm"],
    route_class=_CrmRoute,
    responses={"4XX": {"description": "A refusal", "model": Refusal}},
)


@router.post("/score", response_model=Score, openapi_extra=OBJECT_BODY)
async def score_flat_record(
    name: ModelName,
    _: Annotated[FlatOptions, Query()],  # For the API's document.
    request: Request,
    caller: Scorer,
    context: AppContext,
) -> Response:
    """Score one record, and answer without nesting."""
    return await context.service(FlatScoring).answer(*await read_call(request, caller))


@router.get("/swagger.json")
async def read_swagger_document(
    name: ModelName, _: AnyKey, context: AppContext, request: Request
) -> dict[str, Any]:
    """The champion's flat operation in Swagger 2.0, for Salesforce and Power Platform."""
    served = await context.service(Champions).find(name)
    return swagger_document(served, context.settings.public_url or str(request.base_url))
