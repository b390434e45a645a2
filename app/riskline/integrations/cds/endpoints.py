from datetime import datetime
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from sqlalchemy import select

from riskline.auth.access import Admin, AnyKey, Trainer, presented_key
from riskline.auth.roles import Caller, Permission
from riskline.auth.service import Keyring
from riskline.integrations.cds.feedback import FeedbackBody, record_feedback
from riskline.integrations.cds.prefetch import Call
from riskline.integrations.cds.services import Services, set_enabled
from riskline.integrations.cds.tables import Feedback, Service
from riskline.integrations.cds.tokens import Issuers
from riskline.integrations.fhir.assessing import by_size
from riskline.integrations.fhir.resources import decode
from riskline.integrations.fhir.routing import FhirRoute
from riskline.registry.versions import get_model
from riskline.scoring.calls import read_body
from riskline.web.bodies import OBJECT_BODY
from riskline.web.routing import (
    AppContext,
    Guard,
    Handler,
    ModelName,
    Page,
    Paging,
    View,
    context_of,
    create_router,
)
from riskline_models.recipe import Strict

_CALLER = "riskline.cds_caller"
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, X-API-Key",
    "Access-Control-Max-Age": "600",
}


class CdsRoute(FhirRoute):
    media_type = "application/json"

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def handle_across_origins(request: Request) -> Response:
            response = await handle(request)
            if origins := context_of(request).settings.cds_origins:
                response.headers["Vary"] = "Origin"
                if (origin := request.headers.get("origin", "")) in origins:
                    response.headers["Access-Control-Allow-Origin"] = origin
            return response

        return handle_across_origins


class _EhrOrKey(Guard):
    async def admit(self, request: Request) -> Caller:
        if _CALLER not in request.scope:  # A token is good for one look only.
            context, secret = context_of(request), presented_key(request.scope["headers"])
            request.scope[_CALLER] = await (
                context.service(Issuers).authenticate(secret, _address_of(request))
                if secret.count(b".") == 2
                else context.service(Keyring).authenticate(secret, request.client)
            )
        caller: Caller = request.scope[_CALLER]
        permission = Permission.SCORE if request.method == "POST" else Permission.DESCRIBE
        caller.require(permission, request.path_params.get("name"))
        return caller

    async def __call__(self, request: Request) -> Caller:
        return await self.admit(request)


def _address_of(request: Request) -> str:
    """Never the Host header: with it, a token meant for another service could be spent here."""
    scope = request.scope
    if public := context_of(request).settings.public_url:
        return public.rstrip("/") + str(scope["path"]).removeprefix(scope["root_path"])
    host, port = scope["server"]
    return f"{scope['scheme']}://{f'[{host}]' if ':' in host else host}:{port}{scope['path']}"


Ehr = Annotated[Caller, Depends(_EhrOrKey())]
_TAKES_BEARER: dict[str, Any] = {"security": [{"key": []}]}

hooks = APIRouter(prefix="/cds-services", tags=["cds hooks"], route_class=CdsRoute)
switches = create_router("/v1/models/{name}/cds", "cds hooks")


class Switch(Strict):
    enabled: bool


class FeedbackView(View):
    prediction_id: str
    at: datetime
    outcome: str
    reason: str | None
    comment: str | None


@hooks.get("", openapi_extra=_TAKES_BEARER)
async def discover_services(caller: Ehr, context: AppContext) -> dict[str, Any]:
    return {"services": context.service(Services).discover(caller)}


@hooks.post("/{name}", openapi_extra=OBJECT_BODY | _TAKES_BEARER)
async def call_service(name: ModelName, request: Request, caller: Ehr) -> Response:
    """Answer `patient-view` with a card, or with none where the model does not apply."""
    body = await read_body(request)
    call = await by_size(len(body), lambda: decode(body, Call, "The call"))
    cards = await context_of(request).service(Services).cards(caller, name, call)
    return Response(msgspec.json.encode({"cards": cards}), media_type="application/json")


@hooks.post("/{name}/feedback", openapi_extra=_TAKES_BEARER)
def send_feedback(name: ModelName, body: FeedbackBody, _: Ehr, context: AppContext) -> Response:
    record_feedback(context, name, body)
    return Response()


@hooks.options("", include_in_schema=False)
@hooks.options("/{_:path}", include_in_schema=False)
async def answer_preflight() -> Response:
    return Response(status_code=204, headers=_PREFLIGHT)


@switches.get("")
def read_cds_switch(name: ModelName, _: AnyKey, context: AppContext) -> Switch:
    with context.database.read() as session:
        get_model(session, name)
        return Switch(enabled=session.get(Service, name) is not None)


@switches.put("")
def set_cds_switch(name: ModelName, body: Switch, caller: Admin, context: AppContext) -> Switch:
    """Offer the model to EHRs, which also makes a change of its champion require approval."""
    with context.database.write() as session:
        set_enabled(session, caller, name, body.enabled)
    context.snapshots.refresh()
    return body


@switches.get("/feedback")
def list_feedback(
    name: ModelName, _: Trainer, context: AppContext, window: Paging
) -> Page[FeedbackView]:
    newest = (
        select(Feedback).filter_by(model=name).order_by(Feedback.at.desc(), Feedback.prediction_id)
    )
    with context.database.read() as session:
        get_model(session, name)
        return window.page(session, newest, FeedbackView.model_validate)


router = APIRouter()
router.include_router(hooks)
router.include_router(switches)
