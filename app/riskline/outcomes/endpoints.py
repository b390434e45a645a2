from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from riskline.auth.access import Reader, Scorer, Trainer
from riskline.outcomes.policy import Policy, get_policy, set_policy
from riskline.outcomes.reading import OutcomeList, OutcomeOptions
from riskline.outcomes.service import Receipt, receive_outcomes
from riskline.web.routing import AppContext, ModelName, create_router
from riskline.web.uploads import FILE_BODY, received_file

router = create_router("/v1/models/{name}/outcomes", "outcomes")

_LIST = {"application/json": {"schema": OutcomeList.model_json_schema()}}
_BODY = {"requestBody": {"required": True, "content": _LIST | FILE_BODY["requestBody"]["content"]}}


@router.post("", openapi_extra=_BODY)
async def report_outcomes(
    name: ModelName,
    options: Annotated[OutcomeOptions, Query()],
    caller: Scorer,
    context: AppContext,
    request: Request,
) -> Receipt:
    """Say what became of scored records, as JSON or as a table."""
    async with received_file(request) as file:
        return await run_in_threadpool(receive_outcomes, context, caller, name, file, options)


@router.get("/policy")
def read_outcome_policy(name: ModelName, _: Reader, context: AppContext) -> Policy:
    with context.database.read() as session:
        return get_policy(session, name)


@router.put("/policy")
def set_outcome_policy(
    name: ModelName, body: Policy, caller: Trainer, context: AppContext
) -> Policy:
    with context.database.write() as session:
        return set_policy(session, caller, name, body)
