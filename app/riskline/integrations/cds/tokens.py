"""Recognising an EHR by the JWT that it signs for each call."""

import asyncio
import hashlib
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog
from fastapi.concurrency import run_in_threadpool

from riskline.auth.roles import Caller, Role
from riskline.context import Context
from riskline.database import upsert
from riskline.errors import UnauthenticatedError, UnavailableError
from riskline.integrations.cds.fetching import Fetcher, UnansweredError
from riskline.integrations.cds.tables import UsedToken

if TYPE_CHECKING:
    import jwt

_ALGORITHMS = [f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)]
_CLAIMS = ["iss", "aud", "exp", "iat", "jti"]
_CLOCK_SKEW_SECONDS = 30
_LONGEST_LIFE_SECONDS = 86_400
_KEYS_KEPT_SECONDS = 300
_RELOAD_PAUSE_SECONDS = 2

log = structlog.get_logger()


class _KeySet:
    """One issuer's public keys. They come from the settings' address, never from a `jku`."""

    def __init__(self, context: Context, issuer: str, place: str) -> None:
        self._fetcher, self._issuer, self._place = context.service(Fetcher), issuer, place
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._loaded = self._tried = -float("inf")
        self._loading = asyncio.Lock()

    async def find(self, kid: str | None) -> "jwt.PyJWK":
        if kid not in self._keys or self._is_stale():
            async with self._loading:
                if time.monotonic() - self._tried > _RELOAD_PAUSE_SECONDS:
                    await self._load()
        if self._is_stale():
            raise UnavailableError("The issuer's JWK Set cannot be read; the log says why.")
        if kid not in self._keys:
            raise UnauthenticatedError("The token's kid is not in its issuer's JWK Set.")
        return self._keys[kid]

    def _is_stale(self) -> bool:
        return time.monotonic() - self._loaded > _KEYS_KEPT_SECONDS

    async def _load(self) -> None:
        import jwt

        try:
            if self._place.startswith(("https://", "http://")):
                content = await self._fetcher.get(self._place, "application/json")
            else:
                content = await run_in_threadpool(Path(self._place).read_bytes)
            self._keys = {key.key_id: key for key in jwt.PyJWKSet.from_json(content.decode()).keys}
            self._loaded = time.monotonic()
        except (UnansweredError, OSError, ValueError, AttributeError, jwt.PyJWTError) as error:
            log.error("jwk_set_not_read", issuer=self._issuer, reason=str(error))
        self._tried = time.monotonic()


class Issuers:
    def __init__(self, context: Context) -> None:
        self._database = context.database
        issuers = context.settings.cds_issuers.items()
        self._key_sets = {issuer: _KeySet(context, issuer, place) for issuer, place in issuers}

    async def authenticate(self, token: bytes, audience: str) -> Caller:
        import jwt

        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
            issuer, header = unverified["payload"].get("iss"), unverified["header"]
            if not isinstance(issuer, str) or issuer not in self._key_sets:
                raise UnauthenticatedError("The token's issuer is not in RISKLINE_CDS_ISSUERS.")
            key = await self._key_sets[issuer].find(header.get("kid"))
            claims = jwt.decode(
                token,
                key.key,  # A JWK that names no algorithm would be held to RS256.
                [
                    name
                    for name in _ALGORITHMS
                    if key.key_type == ("EC" if name[0] == "E" else "RSA")
                ],
                {"require": _CLAIMS},
                audience=audience,
                leeway=_CLOCK_SKEW_SECONDS,
            )
        except jwt.InvalidAudienceError as error:
            hint = "set RISKLINE_PUBLIC_URL if that is not the address in use"
            raise UnauthenticatedError(f"The token's aud must be {audience}; {hint}.") from error
        except jwt.PyJWTError as error:
            raise UnauthenticatedError(f"The token is not valid: {error}.") from error
        if int(claims["exp"]) > time.time() + _LONGEST_LIFE_SECONDS:
            raise UnauthenticatedError("The token must expire within a day.")
        if not await run_in_threadpool(self._spend, claims):
            raise UnauthenticatedError("The token has been used; sign a new jti for each call.")
        return Caller(f"ehr:{issuer}", Role.SCORER)

    def _spend(self, claims: dict[str, Any]) -> bool:
        digest = hashlib.sha256(ascii((claims["iss"], claims["jti"])).encode()).digest()
        # Replicas' clocks differ too, so it is kept well past the time at which any accepts it.
        expires_at = datetime.fromtimestamp(int(claims["exp"]) + 10 * _CLOCK_SKEW_SECONDS, UTC)
        with self._database.write() as session:
            insert = upsert(session, UsedToken).on_conflict_do_nothing().returning(UsedToken.digest)
            row = {"digest": digest, "expires_at": expires_at}
            return session.connection().execute(insert, row).first() is not None
