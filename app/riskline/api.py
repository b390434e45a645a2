"""The HTTP application."""

import gc
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from urllib.parse import urlsplit

import structlog
from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from riskline.chores import Chore
from riskline.context import Context
from riskline.errors import BusyError
from riskline.jobs.hooks import clear_scratch
from riskline.late_routes import LateRoutes
from riskline.logs import configure_logs
from riskline.metrics.counts import Counts
from riskline.predictions.inbox import InboxWriter
from riskline.processes import when_supervisor_ends
from riskline.registry.champions import Champions
from riskline.request_ids import HEADER, bind_request_id
from riskline.settings import Settings
from riskline.shortcut import ScoringShortcut
from riskline.traffic import Traffic
from riskline.web.problems import classify, problem_response
from riskline.web.protocol import SHORTCUT

_NO_ROUTE = "none"
_HEALTH = "/health/"
_NEVER_REFUSED = (_HEALTH, "/metrics")
_REFRESH_SECONDS = 0.2
_RETRY_SECONDS = 2.0
_SAVE_SECONDS = 1.0
_SWITCH_SECONDS = 0.001
"""A prediction waits several times for a busy thread to give up the interpreter."""
_OBJECTS_BETWEEN_COLLECTIONS = 2_000

log = structlog.get_logger()


class Application:
    """FastAPI, with request ids, counts and the limit on requests in flight."""

    def __init__(self, context: Context) -> None:
        self._api = _create_api(context)
        self._traffic = context.service(Traffic)
        self._public = urlsplit(context.settings.public_url or "")
        self._prefix = self._public.path.rstrip("/")
        self._shortcut = ScoringShortcut(context, self._prefix)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            scope["state"][SHORTCUT] = self._shortcut
            return await self._api(scope, receive, send)
        path = self._take_public_address(scope) if self._public.scheme else scope["path"]
        status, header = 0, (HEADER, bind_request_id(scope["headers"]))

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), header]
            await send(message)

        entered = self._traffic.enter()
        try:
            if not path.startswith(_HEALTH):
                await self._api.state.routes.ready()
            await self._choose(path)(scope, receive, send_with_id)
        except Exception:
            if status != 500:  # An answer broke off, and only a closed connection can say so.
                raise
            log.exception("request_failed")
        finally:
            route = getattr(scope.get("route"), "path", _NO_ROUTE)
            self._traffic.leave(entered, scope["method"], route, status)
        return None

    def _choose(self, path: str) -> ASGIApp:
        try:
            if not path.startswith(_NEVER_REFUSED):
                self._traffic.require_room()
        except BusyError as error:
            return problem_response(classify(error))
        return self._api

    def _take_public_address(self, scope: Scope) -> str:
        """Return the path without the prefix, whether or not a proxy has removed it."""
        path: str = scope["path"]
        if f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix) or "/"
        scope.update(root_path=self._prefix, path=self._prefix + path, scheme=self._public.scheme)
        return path


def create_application() -> Application:
    """Build the application from the environment, on a database that is already migrated."""
    configure_logs()
    # Left alone, uvicorn's processes would keep the port after their supervisor is killed.
    when_supervisor_ends(lambda: signal.raise_signal(signal.SIGTERM))
    context = Context(Settings())
    sys.setswitchinterval(_SWITCH_SECONDS)
    application = Application(context)
    gc.freeze()  # A full collection over the libraries' objects would stall requests.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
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
        # Any OpenTelemetry agent on the machine would get paths, bodies and error messages.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    api.state.context = context
    # The reference feature serves the document, which differs by caller.
    api.router.routes[:] = [r for r in api.routes if getattr(r, "path", "") != api.openapi_url]
    api.state.routes = LateRoutes(api)
    return api


async def _answer_unrouted(request: Request, error: HTTPException) -> Response:
    response = problem_response(classify(error))
    response.headers.update(error.headers or {})
    return response


@asynccontextmanager
async def _lifespan(api: FastAPI) -> AsyncIterator[None]:
    context: Context = api.state.context
    stop = threading.Event()
    chores = [
        Chore(_follow_changes, _REFRESH_SECONDS),
        Chore(_retry_broken, _RETRY_SECONDS),
        Chore(clear_scratch, _RETRY_SECONDS),
        Chore(_save_counts, _SAVE_SECONDS),
    ]
    threads = [chore.start(context, stop) for chore in chores]
    api.state.routes.add_soon()
    yield
    stop.set()
    context.service(InboxWriter).close()
    for thread in threads:
        thread.join()
    _save_counts(context)
    context.close()


def _follow_changes(context: Context) -> None:
    context.snapshots.refresh()


def _save_counts(context: Context) -> None:
    context.service(Counts).save()


def _retry_broken(context: Context) -> None:
    if context.service(Champions).broken:
        context.snapshots.refresh(force=True)
