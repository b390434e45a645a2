"""uvicorn's HTTP protocol, with a shortcut: for one record, ASGI costs more than scoring does."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

import httptools
from fastapi import Response
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

SHORTCUT = "riskline.shortcut"
"""Where the application puts its `Shortcut`, in the state of its lifespan."""

Headers = dict[bytes, bytes]
Respond = Callable[[Response], None]


class Shortcut(Protocol):
    max_bytes: int

    def accept(self, url: bytes, headers: Headers) -> Any:
        """Return a call for `answer`, or None to leave a POST to ASGI."""

    def answer(self, call: Any, body: bytes, respond: Respond) -> Coroutine[Any, Any, None]: ...


class _Exchange:
    """Stands in for uvicorn's cycle, so that it queues and drains around a shortcut."""

    response_started = response_complete = disconnected = False
    message_event = asyncio.Event()
    task: asyncio.Task[None]

    def __init__(self, call: Any, keep_alive: bool) -> None:
        self.call, self.keep_alive, self.body = call, keep_alive, bytearray()


class ShortcutProtocol(HttpToolsProtocol):
    cycle: Any
    _reading: _Exchange | None = None
    _answering: _Exchange
    _idle_check: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        if self.timeout_keep_alive_task:
            self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])

    def on_message_begin(self) -> None:
        self.url, self.headers, self.expect_100_continue = b"", [], False

    def on_headers_complete(self) -> None:
        parser, is_free = self.parser, self.cycle is None or self.cycle.response_complete
        if parser.should_upgrade():
            return
        if (
            is_free
            and parser.get_method() == b"POST"
            and not (self.expect_100_continue or self.flow.write_paused)
            and (call := self.app_state[SHORTCUT].accept(self.url, dict(self.headers)))
        ):
            keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
            self.cycle = self._reading = _Exchange(call, keep_alive)
        else:
            self._leave_to_asgi()

    def on_body(self, body: bytes) -> None:
        if (exchange := self._reading) is None:
            return super().on_body(body)
        exchange.body += body
        if len(exchange.body) > self.app_state[SHORTCUT].max_bytes:
            self._reading, exchange.response_complete = None, True
            self._leave_to_asgi()
            self.cycle.keep_alive &= exchange.keep_alive
            super().on_body(bytes(exchange.body))
        return None

    def on_message_complete(self) -> None:
        if (exchange := self._reading) is None:
            return None if self.parser.should_upgrade() else super().on_message_complete()
        self._reading, self._answering = None, exchange
        answer = self.app_state[SHORTCUT].answer(exchange.call, bytes(exchange.body), self._respond)
        exchange.body.clear()
        exchange.task = self.loop.create_task(answer)
        return None

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._idle_check:
            self._idle_check.cancel()

    def _leave_to_asgi(self) -> None:
        """Only now does uvicorn build the request's scope."""
        url, headers, expects = self.url, self.headers, self.expect_100_continue
        super().on_message_begin()
        self.url, self.expect_100_continue = url, expects
        self.headers += headers
        super().on_headers_complete()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default, and the parser would then drop the body."""
        if (method := self.parser.get_method()) == b"CONNECT":
            return self.send_400_response("This is no proxy.")
        lines = [b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return self.data_received(b"\r\n".join([*lines, b"", rest]))

    def _respond(self, response: Response) -> None:
        exchange = self._answering
        exchange.response_complete = True
        if self.transport.is_closing():
            return
        parts = [STATUS_LINE[response.status_code]]
        for name, value in (*self.server_state.default_headers, *response.raw_headers):
            parts += (name, b": ", value, b"\r\n")
        parts.append(b"\r\n" if exchange.keep_alive else b"connection: close\r\n\r\n")
        self.transport.write(b"".join([*parts, response.body]))
        if not exchange.keep_alive:
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()
        elif self._idle_check is None:
            self._close_if_idle(None)

    def _close_if_idle(self, last_seen: object) -> None:
        """One timer serves a connection: uvicorn's, set for each request, costs a tenth of it."""
        if self.headers is last_seen and self.cycle.response_complete:
            self.transport.close()
        else:
            seen = self.headers if self.cycle.response_complete else None
            self._idle_check = self.loop.call_later(
                self.timeout_keep_alive, self._close_if_idle, seen
            )
