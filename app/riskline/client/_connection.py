"""Reaching the server, and trying again only where that cannot do the work twice."""

import os
import random
import ssl
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from riskline.client._errors import ApiError, ClientError, UncertainError

LOCAL_URL = "http://127.0.0.1:8000"

_LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TURNED_AWAY = 429
_PASSING = (502, 503, 504)
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 60.0
# Below the server's five seconds, so that it never closes a connection under a new request.
_LIMITS = httpx.Limits(keepalive_expiry=2)


def find_server(url: str | None, key: str | None) -> tuple[str, str]:
    """Return the address and the key. The local admin key goes to no other address."""
    url = (url or os.environ.get("RISKLINE_URL") or LOCAL_URL).rstrip("/")
    if not url.startswith(("http://", "https://")):
        raise ClientError("The server's address must start with http:// or https://.")
    key = key or os.environ.get("RISKLINE_KEY")
    home = Path(os.environ.get("RISKLINE_HOME") or "~/.riskline").expanduser()
    if not key and url == LOCAL_URL and (home / "admin.key").is_file():
        key = (home / "admin.key").read_text()
    if not key:
        raise ClientError(f"There is no key for {url}: set RISKLINE_KEY.")
    if not (key.strip().isascii() and key.strip().isprintable()):
        raise ClientError("The key holds characters that no key has.")
    return url, key.strip()


class Connection:
    def __init__(
        self,
        url: str,
        key: str,
        timeout: float,
        retries: int,
        tls: ssl.SSLContext | None,
        transport: httpx.BaseTransport | None,
    ) -> None:
        self._url, self._timeout, self._retries = url, timeout, retries
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            limits=_LIMITS,
            verify=tls or httpx.create_ssl_context(),
            transport=transport,
            trust_env=httpx.URL(url).host not in _LOOPBACK_HOSTS,  # A proxy would get the key.
        )

    def send(
        self,
        method: str,
        path: str,
        body: bytes | Path | None = None,
        query: dict[str, Any] | None = None,
        *,
        repeatable: bool = True,
        out: Path | None = None,
    ) -> httpx.Response:
        """Return a successful answer; with `out`, write its body there."""
        is_keyed = method == "POST" and repeatable
        headers = {"Idempotency-Key": str(uuid.uuid4())} if is_keyed else {}
        query = {name: value for name, value in (query or {}).items() if value is not None}
        retries, may_have_arrived, waited = 0, False, 0.0
        while True:
            pause = _FIRST_PAUSE_SECONDS * 2**retries * random.uniform(1, 1.5)
            try:
                response = self._attempt(method, path, body, query, headers, out)
            except httpx.TransportError as error:
                may_have_arrived |= method != "GET" and not isinstance(error, _NEVER_SENT)
                if retries == self._retries or (may_have_arrived and not repeatable):
                    raise self._unanswered(type(error).__name__, may_have_arrived) from error
            else:
                if response.is_success:
                    return response
                refusal, status = _refusal(response), response.status_code
                if status == 409 and "Idempotency-Key" in str(refusal):  # Our own earlier attempt.
                    if (waited := waited + pause) > self._timeout:
                        raise self._unanswered("it is still running", True) from refusal
                    time.sleep(pause)
                    continue
                is_passing = status == _TURNED_AWAY or (repeatable and status in _PASSING)
                if retries == self._retries or not is_passing:
                    if status in (502, 504) and method != "GET":  # Only a proxy says so.
                        raise self._unanswered(f"status {status}", True) from refusal
                    raise refusal
                asked = response.headers.get("retry-after", "")
                pause = max(pause, float(asked)) if asked.isdecimal() else pause
            retries += 1
            time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))

    def _attempt(
        self,
        method: str,
        path: str,
        body: bytes | Path | None,
        query: dict[str, Any],
        headers: dict[str, str],
        out: Path | None,
    ) -> httpx.Response:
        with (
            _opened(body) as content,
            self.http.stream(
                method, path, content=content, params=query, headers=headers
            ) as answer,
        ):
            if out and answer.is_success:
                _save(answer.iter_bytes(), out)
            else:
                answer.read()
            return answer

    def _unanswered(self, cause: str, may_have_arrived: bool) -> ClientError:
        if may_have_arrived:
            return UncertainError(
                f"No answer came from {self._url} ({cause}). The request may have been carried "
                "out, so look before you send it again."
            )
        return ClientError(f"The server at {self._url} cannot be reached ({cause}).")


@contextmanager
def _opened(body: bytes | Path | None) -> Iterator[Any]:
    if isinstance(body, Path):
        with body.open("rb") as file:
            yield file
    else:
        yield body


def _save(chunks: Iterator[bytes], out: Path) -> None:
    """`out` appears only once it is whole."""
    draft = out.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)


def _refusal(response: httpx.Response) -> ApiError:
    status = response.status_code
    if response.headers.get("content-type") != "application/problem+json":
        return ApiError(f"The server, or a proxy before it, answered {status}.", status)
    problem = response.json()
    return ApiError(problem.get("detail", ""), status, problem.get("errors", ()))
