from typing import Annotated

from fastapi import Query

from riskline.auth.access import Reader
from riskline.monitoring.alerts import AlertView, State, select_alerts
from riskline.monitoring.schemas import Monitoring, Overview, Scope
from riskline.monitoring.summary import overview, summarise
from riskline.registry.versions import get_model
from riskline.web.routing import AppContext, ModelName, Page, Paging, create_router

router = create_router("/v1", "monitoring")


@router.get("/models/{name}/monitoring")
def read_monitoring(
    name: ModelName, scope: Annotated[Scope, Query()], _: Reader, context: AppContext
) -> Monitoring:
    """Volume, drift and live performance."""
    return summarise(context, name, scope)


@router.get("/monitoring")
def list_overviews(caller: Reader, context: AppContext, window: Paging) -> Page[Overview]:
    with context.database.read() as session:
        found = overview(session, caller)
    return window.of(found[window.offset : window.offset + window.limit], len(found))


@router.get("/alerts")
def list_alerts(
    caller: Reader, context: AppContext, window: Paging, state: State | None = None
) -> Page[AlertView]:
    with context.database.read() as session:
        return window.page(session, select_alerts(None, state, caller), AlertView.model_validate)


@router.get("/models/{name}/alerts")
def list_model_alerts(
    name: ModelName, _: Reader, context: AppContext, window: Paging, state: State | None = None
) -> Page[AlertView]:
    with context.database.read() as session:
        get_model(session, name)
        return window.page(session, select_alerts(name, state), AlertView.model_validate)
