from ipaddress import ip_address
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from riskline.auth.access import presented_key
from riskline.auth.service import Keyring
from riskline.registry.champions import Champions
from riskline.scoring.openapi import with_predict_routes
from riskline.web.routing import AppContext, create_router

router = create_router("", "predict")

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip", "via")
_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")


@router.get("/openapi.json", include_in_schema=False)
async def read_openapi(request: Request, context: AppContext) -> dict[str, Any]:
    """A model's levels and typical values come from its owner's data, so strangers get starters."""
    secret, caller = presented_key(request.scope["headers"]), None
    if secret:
        caller = await context.service(Keyring).authenticate(secret, request.scope.get("client"))
    is_local = not context.settings.public_url and _is_on_this_machine(request)
    shown = [
        served
        for served in context.service(Champions).serving.values()
        if (caller.sees(served.name) if caller else served.starter or is_local)
    ]
    prefix = request.scope["root_path"]
    servers = {"servers": [{"url": prefix}]} if prefix else {}
    fixed_routes = await run_in_threadpool(request.app.openapi)
    return await run_in_threadpool(with_predict_routes, fixed_routes, shown) | servers


def _is_on_this_machine(request: Request) -> bool:
    if any(name in request.headers for name in _PROXY_HEADERS) or not request.client:
        return False
    return request.url.hostname in _LOCAL_HOSTS and ip_address(request.client.host).is_loopback
