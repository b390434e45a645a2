"""The limit on requests in flight, and the count of those answered."""

from time import perf_counter

import structlog

from riskline.context import Context
from riskline.errors import BusyError
from riskline.metrics.counts import Counts

log = structlog.get_logger()


class Traffic:
    def __init__(self, context: Context) -> None:
        self._count = context.service(Counts).add_request
        self._in_flight, self._most = 0, context.settings.max_requests_in_flight

    def enter(self) -> float:
        """Return the time, for `leave`."""
        self._in_flight += 1
        return perf_counter()

    def require_room(self) -> None:
        if self._in_flight > self._most:
            raise BusyError(f"The server is at its limit of {self._most:,} requests in flight.")

    def leave(self, entered: float, method: str, route: str, status: int) -> None:
        self._in_flight -= 1
        self._count(method, route, status, perf_counter() - entered)
        if status >= 400:  # By route, since paths and queries hold record ids.
            log.info("request_refused", method=method, route=route, status=status)
