from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response

from riskline.auth.access import AnyKey, Scorer
from riskline.errors import InvalidError
from riskline.integrations.crm.scores import Refusal, Score
from riskline.integrations.crm.swagger import ALLOW_MISSING, EXPLAIN, swagger_document
from riskline.integrations.flat_text import listed
from riskline.registry.champions import Champions
from riskline.scoring.core import Options, Scoring
from riskline.web.problems import Failure
from riskline.web.routing import AppContext, ModelName, Route


class _CrmRoute(Route):
    """The importers map neither a problem's media type nor its list of errors."""

    def answer_failure(self, request: Request, failure: Failure) -> Response:
        text = listed([fault["detail"] for fault in failure.errors]) or failure.detail
        body = Refusal(status=failure.status, error=text).model_dump_json()
        return Response(body, failure.status, failure.headers, "application/json")


router = APIRouter(
    prefix="/v1/models/{name}/crm",
    tags=["crm"],
    route_class=_CrmRoute,
    responses={"4XX": {"description": "A refusal", "model": Refusal}},
)


@router.post("/score")
async def score_flat_record(
    name: ModelName,
    record: Annotated[dict[str, Any], Body()],
    caller: Scorer,
    context: AppContext,
    explain: Annotated[bool, Query(description=EXPLAIN)] = True,
    allow_missing: Annotated[bool, Query(description=ALLOW_MISSING)] = False,
    as_of: Annotated[date | None, Query(description="The day that dates are measured from")] = None,
) -> Score:
    """Score one record, and answer without nesting."""
    if isinstance(record.get("records"), list):
        raise InvalidError(f"Send one bare record; lists go to /v1/models/{name}/predict.")
    scoring = context.service(Scoring)
    served = await scoring.find(caller, name)
    options = Options(explain, allow_missing or record.get("allow_missing") is True, as_of=as_of)
    [answer] = await scoring.predict(caller, served, [record], options, "crm")
    return Score.of(served, answer)


@router.get("/swagger.json")
async def read_swagger_document(
    name: ModelName, _: AnyKey, context: AppContext, request: Request
) -> dict[str, Any]:
    """The champion's flat operation in Swagger 2.0, for Salesforce and Power Platform."""
    served = await context.service(Champions).find(name)
    return swagger_document(served, context.settings.public_url or str(request.base_url))
