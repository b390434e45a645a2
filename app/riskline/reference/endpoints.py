from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from riskline.auth.access import presented_key
from riskline.auth.service import Keyring
from riskline.console.sessions import find_caller
from riskline.console.visits import COOKIE
from riskline.registry.champions import Champions
from riskline.scoring.openapi import with_predict_routes
from riskline.web.routing import AppContext, create_router

router = create_router("", "reference")


@router.get("/openapi.json", include_in_schema=False)
async def read_openapi(request: Request, context: AppContext) -> dict[str, Any]:
    """A model's levels and typical values come from its owner's data, so strangers get starters."""
    caller = None
    if secret := presented_key(request.scope["headers"]):
        caller = await context.service(Keyring).authenticate(secret, request.client)
    elif token := request.cookies.get(COOKIE):
        caller = await run_in_threadpool(find_caller, context, token)
    shown = [
        served
        for served in context.service(Champions).serving.values()
        if (caller.sees(served.name) if caller else served.starter)
    ]
    prefix = request.scope["root_path"]
    servers = {"servers": [{"url": prefix}]} if prefix else {}
    fixed_routes = await run_in_threadpool(request.app.openapi)
    return await run_in_threadpool(with_predict_routes, fixed_routes, shown) | servers
