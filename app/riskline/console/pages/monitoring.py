"""Alerts, drift and live performance."""

from typing import Annotated

from fastapi import Query, Response

from riskline.console.figures import drift_chart, monitoring_charts
from riskline.console.visits import Reader, Scorer, page_router
from riskline.database import now
from riskline.monitoring.endpoints import list_alerts
from riskline.monitoring.schemas import Scope
from riskline.monitoring.summary import overview, summarise
from riskline.outcomes.endpoints import report_outcomes
from riskline.outcomes.reading import OutcomeOptions
from riskline.registry.versions import get_model
from riskline.web.bodies import validate_part
from riskline.web.routing import ModelName, Paging

router = page_router()

_MOST_DRIFT_CHARTS = 6


@router.get("/monitoring")
def show_monitoring(visit: Reader, window: Paging) -> Response:
    with visit.context.database.read() as session:
        models = overview(session, visit.caller)
    in_use = [one for one in models if one.predictions or one.refused or one.alerts]
    return visit.show(
        "monitoring.html",
        models=sorted(in_use, key=lambda one: (-len(one.alerts), -one.predictions)),
        idle=len(models) - len(in_use),
        page=list_alerts(visit.caller, visit.context, window),
    )


@router.get("/models/{name}/monitoring")
def show_model_monitoring(
    name: ModelName, visit: Reader, since: str = "", until: str = ""
) -> Response:
    scope = validate_part(Scope, {"since": since or None, "until": until or None})
    answer = summarise(visit.context, name, scope)
    drifted = [field for field in answer.drift.fields if field.drifted]
    with visit.context.database.read() as session:
        model = get_model(session, name)
    return visit.show(
        "model_monitoring.html",
        model=model,
        answer=answer,
        charts=monitoring_charts(answer, now().date()),
        drift_charts=list(map(drift_chart, drifted[:_MOST_DRIFT_CHARTS])),
    )


@router.post("/models/{name}/outcomes")
async def upload_outcomes(
    name: ModelName, visit: Scorer, options: Annotated[OutcomeOptions, Query()]
) -> Response:
    receipt = await report_outcomes(name, options, visit.caller, visit.context, visit.request)
    return visit.show("receipt.html", name=name, receipt=receipt)
