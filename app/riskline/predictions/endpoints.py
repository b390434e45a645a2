from typing import Annotated

from fastapi import Query

from riskline.audit.service import audit, record_mark
from riskline.auth.access import Scorer
from riskline.auth.roles import Caller, Permission
from riskline.predictions import lookup
from riskline.predictions.entries import record_key
from riskline.predictions.lookup import LoggedPrediction
from riskline.web.routing import AppContext, ModelName, Moment, Page, Paging, create_router

router = create_router("/v1", "prediction log")


def _only_key(caller: Caller) -> str | None:
    """The log holds record values, so a scorer reads back only what it sent."""
    return None if caller.may(Permission.TRAIN) else caller.name


@router.get("/predictions/{prediction_id}")
def read_prediction(prediction_id: str, caller: Scorer, context: AppContext) -> LoggedPrediction:
    found = lookup.find_prediction(context, prediction_id)
    if not caller.sees(found.model) or _only_key(caller) not in (None, found.key):
        raise lookup.no_such_prediction()
    with context.database.write() as session:
        record = found.id and record_mark(session, found.id)
        details = {"prediction": prediction_id, "record": record}
        audit(session, caller.name, "predictions.read", found.model, **details)
    return found


@router.get("/models/{name}/predictions")
def list_predictions(
    name: ModelName,
    caller: Scorer,
    context: AppContext,
    window: Paging,
    record_id: Annotated[str | None, Query(alias="id", min_length=1)] = None,
    since: Moment | None = None,
) -> Page[LoggedPrediction]:
    found, total = lookup.search_predictions(
        context, name, record_id=record_id, since=since, key=_only_key(caller), **vars(window)
    )
    with context.database.write() as session:
        record = (key := record_key(record_id)) and record_mark(session, key)
        span = [found[-1].prediction_id, found[0].prediction_id] if found else []
        details = {"count": len(found), "record": record, "span": span}
        audit(session, caller.name, "predictions.read", name, **details)
    return window.of(found, total)
