"""Trying a model on one record."""

import json
import re
import shlex
from typing import Any

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict

from riskline.console.figures import reasons_chart
from riskline.console.visits import Form, Scorer, Visit, page_router
from riskline.outcomes.labelling import TRIAL
from riskline.registry.champions import Champions, Served
from riskline.registry.schemas import Number
from riskline.registry.versions import get_model
from riskline.scoring.core import Options, Scoring
from riskline.web.routing import ModelName, VersionNumber
from riskline_models.reasons import describe_reason
from riskline_models.schema import Schema

router = page_router()

_REASONS_SHOWN = 8
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_PROBABILITY = re.compile(r"0\.[0-9]+|[1-9](\.[0-9]+)?e-[0-9]+")


@router.get("/models/{name}/try")
def show_trial(name: ModelName, visit: Scorer, version: Number | None = None) -> Response:
    with visit.context.database.read() as session:
        model = get_model(session, name)
        if model.suspended or not (number := version or model.champion):
            return visit.show("trial.html", model=model)
    served = visit.context.service(Champions).find_in_registry(name, number)
    schema = served.model.schema
    return visit.show(
        "trial.html",
        model=model,
        number=number,
        schema=schema,
        example=served.model.example(),
        order=sorted(range(len(schema.fields)), key=lambda at: -schema.fields[at].reliance),
    )


@router.post("/models/{name}/versions/{number}/try")
async def run_trial(name: ModelName, number: VersionNumber, visit: Scorer, form: Form) -> Response:
    scoring = visit.context.service(Scoring)
    served = await scoring.find(visit.caller, name, number)
    record, options = _record(served.model.schema, form), Options(explain=True, on_error="skip")
    [answer] = await scoring.predict(visit.caller, served, [record], options, TRIAL)
    reasons, before = (answer.reasons or [])[:_REASONS_SHOWN], form.get("before", "")
    return await run_in_threadpool(
        visit.show,
        "answer.html",
        answer=answer,
        served=served,
        cuts=served.model.cuts,
        before=float(before) if _PROBABILITY.fullmatch(before) else None,
        chart=reasons_chart(reasons),
        reasons=list(map(describe_reason, reasons)),
        curl=_curl_line(visit, served, record),
    )


def _record(schema: Schema, form: ImmutableMultiDict[str, str]) -> dict[str, Any]:
    """Inputs are named by position, because a form rewrites line breaks in names."""
    record: dict[str, Any] = {}
    for position, field in enumerate(schema.fields):
        text = form.get(f"field-{position}")
        is_number = field.type == "number" and _PLAIN_NUMBER.fullmatch(text or "")
        record[field.name] = json.loads(text) if text and is_number else text
    if schema.as_of_column and form.get("as_of"):
        record[schema.as_of_column] = form["as_of"]
    return record


def _curl_line(visit: Visit, served: Served, record: dict[str, Any]) -> str:
    context, url = visit.context, visit.request.url
    address = context.settings.public_url or f"{url.scheme}://{url.netloc}"
    body: dict[str, Any] = {"records": [record], "explain": True}
    champion = context.service(Champions).serving.get(served.name)
    if champion is None or champion.version != served.version:
        body["version"] = served.version
    target = shlex.quote(f"{address.rstrip('/')}/v1/models/{served.name}/predict")
    data = shlex.quote(json.dumps(body))
    return f'curl -H "Authorization: Bearer $RISKLINE_KEY" {target} -d {data}'
