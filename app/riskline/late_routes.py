"""The features' routes and hooks, which the first predictions need not wait for."""

import asyncio
import gc
import signal

import structlog
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

from riskline.features import import_features
from riskline.health import endpoints as health

_DELAY_SECONDS = 0.5
"""Building them at once would hold up the first predictions just as long."""

log = structlog.get_logger()


class LateRoutes:
    def __init__(self, api: FastAPI) -> None:
        self._api = api
        self._adding: asyncio.Task[None] | None = None
        api.include_router(health.router)

    def add_soon(self) -> None:
        asyncio.get_running_loop().call_later(_DELAY_SECONDS, self._start)

    async def ready(self) -> None:
        await asyncio.shield(self._start())

    def _start(self) -> asyncio.Task[None]:
        self._adding = self._adding or asyncio.create_task(self._add())
        return self._adding

    async def _add(self) -> None:
        try:
            await run_in_threadpool(import_features, "hooks")
            modules = await run_in_threadpool(import_features, "endpoints")
        except Exception:
            log.exception("routes_not_loaded")
            signal.raise_signal(signal.SIGTERM)  # Half a service must not pass for ready.
            raise
        for module in modules:
            if module is not health:
                self._api.include_router(module.router)
        gc.freeze()
