"""The HTTP application."""

import gc
import re
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from riskline.chores import Chore
from riskline.context import Context
from riskline.features import import_features
from riskline.logs import configure_logs
from riskline.predictions.inbox import InboxWriter
from riskline.registry.champions import Champions
from riskline.scoring.openapi import with_predict_routes
from riskline.scoring.route import PredictRoute
from riskline.settings import Settings
from riskline.web.problems import classify, problem_response

_PREDICT_PATH = re.compile(r"/v1/models/([^/]+)/predict/?")
_REFRESH_SECONDS = 0.2
_RETRY_SECONDS = 2.0


class Application:
    """FastAPI, with the predict route answered before its routing."""

    def __init__(self, context: Context) -> None:
        self._api = _create_api(context)
        self._predict = PredictRoute(context)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST":
            path = scope["path"].removeprefix(scope["root_path"])
            if match := _PREDICT_PATH.fullmatch(path):
                return await self._predict(match[1], scope, receive, send)
        return await self._api(scope, receive, send)


def create_application() -> Application:
    """Build the application from the environment, on a database that is already migrated."""
    configure_logs()
    application = Application(Context(Settings()))
    gc.freeze()  # A full collection over the libraries' objects would stall requests.
    return application


def _create_api(context: Context) -> FastAPI:
    api = FastAPIOffline(
        title="Riskline",
        version=version("riskline"),
        summary="Calibrated, explained risk predictions.",
        redoc_url=None,
        lifespan=_lifespan,
        exception_handlers={HTTPException: _answer_unrouted},
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    api.state.context = context
    for module in import_features("endpoints"):
        api.include_router(module.router)
    fixed_routes = api.openapi

    def openapi() -> dict[str, Any]:
        return with_predict_routes(fixed_routes(), context.service(Champions).serving.values())

    api.openapi = openapi  # type: ignore[method-assign]
    return api


async def _answer_unrouted(request: Request, error: HTTPException) -> Response:
    if _PREDICT_PATH.search(request.url.path):
        error = HTTPException(405, "Send records with POST.", {"Allow": "POST"})
    response = problem_response(classify(error))
    response.headers.update(error.headers or {})
    return response


@asynccontextmanager
async def _lifespan(api: FastAPI) -> AsyncIterator[None]:
    context: Context = api.state.context
    stop = threading.Event()
    chores = [Chore(_follow_changes, _REFRESH_SECONDS), Chore(_retry_broken, _RETRY_SECONDS)]
    threads = [chore.start(context, stop) for chore in chores]
    yield
    stop.set()
    context.service(InboxWriter).close()
    for thread in threads:
        thread.join()
    context.close()


def _follow_changes(context: Context) -> None:
    context.snapshots.refresh()


def _retry_broken(context: Context) -> None:
    if context.service(Champions).broken:
        context.snapshots.refresh(force=True)
