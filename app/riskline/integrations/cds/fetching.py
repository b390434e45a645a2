"""GET requests to the addresses that the settings list, and to no others."""

import asyncio
import re
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from riskline.context import Context
from riskline_models.errors import RisklineError

if TYPE_CHECKING:
    import httpx

SECONDS_ALLOWED = 10

_DEFAULT_PORTS = {"http": 80, "https": 443}
# What one parser or another could read as a way out of a folder, or to another host.
_ESCAPES = re.compile(r"\.\.|[\\%;]")
_PRINTABLE = re.compile(r"[!-~]+")


class UnansweredError(RisklineError):
    """A query has no trustworthy answer. The message holds neither address nor id."""


def is_within(url: str, base: str) -> bool:
    try:
        link, server = urlsplit(url), urlsplit(base)
        ports = {part.port or _DEFAULT_PORTS.get(part.scheme) for part in (link, server)}
    except ValueError:
        return False
    return (
        (link.scheme, link.hostname) == (server.scheme, server.hostname)
        and len(ports) == 1
        and "@" not in link.netloc
        and _PRINTABLE.fullmatch(url) is not None
        and f"{link.path}/".startswith(f"{server.path}/")
        and not _ESCAPES.search(unquote(link.path))
    )


class Fetcher:
    def __init__(self, context: Context) -> None:
        self._max_bytes = context.settings.max_request_bytes

    @cached_property
    def _transport(self) -> "httpx.AsyncHTTPTransport":
        """A client would add redirects, a log of addresses, and cookies shared by all callers."""
        import httpx

        return httpx.AsyncHTTPTransport()

    async def get(self, url: str, accept: str, token: str | None = None) -> bytes:
        import httpx

        headers = {"Accept": accept, "Accept-Encoding": "identity"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            async with asyncio.timeout(SECONDS_ALLOWED):
                request = httpx.Request("GET", url, headers=headers)
                response = await self._transport.handle_async_request(request)
                try:
                    return await self._read(response)
                finally:
                    await response.aclose()
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            raise UnansweredError("the server could not be reached") from error

    async def _read(self, response: "httpx.Response") -> bytes:
        if response.status_code != 200:
            raise UnansweredError(f"the server answered {response.status_code}")
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > self._max_bytes:
                raise UnansweredError(f"the answer is larger than {self._max_bytes:,} bytes")
        return bytes(body)
