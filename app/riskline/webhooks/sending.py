"""One attempt at one delivery."""

import asyncio
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
from standardwebhooks import Webhook as Signer

from riskline.database import now
from riskline.errors import InvalidError
from riskline.webhooks.addresses import Network, checked_addresses, parse_url

TIMEOUT_SECONDS = 15.0

_CONNECT_SECONDS = 5.0


@dataclass(frozen=True)
class Outcome:
    """Nothing that the receiver wrote is kept: its answer could be anything's contents."""

    status: int | None = None
    error: str | None = None
    retry_after: float = 0.0


def signed_headers(
    message_id: str, at: datetime, body: bytes, secrets: Sequence[str]
) -> dict[str, str]:
    return {
        "content-type": "application/json",
        "user-agent": "Riskline",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": " ".join(Signer(key).sign(message_id, at, body) for key in secrets),
    }


@dataclass(frozen=True)
class Sender:
    allowed: Sequence[Network]
    tls: ssl.SSLContext
    seconds: float = TIMEOUT_SECONDS

    def send(self, url: str, headers: dict[str, str], body: bytes) -> Outcome:
        try:
            target = parse_url(url)
            addresses = checked_addresses(target, self.allowed)
            # httpx's own timeouts start anew with each byte, so a trickle would never end.
            posting = self._post(target, addresses, headers, body)
            return asyncio.run(asyncio.wait_for(posting, self.seconds))
        except InvalidError as error:
            return Outcome(error=str(error))
        except TimeoutError:
            return Outcome(error=f"There was no answer within {self.seconds:g} seconds.")
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return Outcome(error=_explain(error))

    async def _post(
        self, url: httpx.URL, addresses: list[str], headers: dict[str, str], body: bytes
    ) -> Outcome:
        """Connect to a checked address, never to the name, which may by now mean another."""
        # A bare transport knows no proxy, redirect or cookie.
        async with httpx.AsyncHTTPTransport(verify=self.tls, trust_env=False) as transport:

            async def post(address: str) -> Outcome:
                request = httpx.Request(
                    "POST",
                    url.copy_with(host=address),
                    headers=headers | {"host": url.netloc.decode()},
                    content=body,
                    extensions={
                        "sni_hostname": url.raw_host.decode(),
                        "timeout": {"connect": _CONNECT_SECONDS},
                    },
                )
                response = await transport.handle_async_request(request)
                await response.aclose()
                return _outcome(response)

            for address in addresses[:-1]:
                with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                    return await post(address)
            return await post(addresses[-1])


def _outcome(response: httpx.Response) -> Outcome:
    status = response.status_code
    if response.is_success:
        return Outcome(status)
    advice = " Redirects are not followed." if response.is_redirect else ""
    wait = _seconds_until(response.headers.get("retry-after", ""))
    return Outcome(status, f"The receiver answered {status}.{advice}", wait)


def _seconds_until(retry_after: str) -> float:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        moment = parsedate_to_datetime(retry_after)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - now()).total_seconds()
    except (ValueError, OverflowError):
        return 0.0


def _explain(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"The receiver's certificate is not accepted: {cause.verify_message}"
        cause = cause.__cause__ or cause.__context__
    return f"The connection failed ({type(error).__name__})."
