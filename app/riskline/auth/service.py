"""Making, changing and recognising keys."""

import asyncio
import hashlib
import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Select, or_, select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.rates import Rates
from riskline.auth.roles import COMMAND_LINE, SERVICE, Caller, Role
from riskline.auth.tables import Key
from riskline.context import Context
from riskline.database import lock, now
from riskline.errors import (
    BusyError,
    ConflictError,
    InvalidError,
    NotFoundError,
    UnauthenticatedError,
)
from riskline.snapshots import announce_change

DEFAULT_OVERLAP_HOURS = 24.0


def _digest(secret: bytes) -> bytes:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret).digest()


def valid_keys() -> Select[Key]:
    is_current = or_(Key.expires_at.is_(None), Key.expires_at > now())
    return select(Key).where(Key.revoked_at.is_(None), is_current).order_by(Key.created_at)


def create_key(
    session: Session,
    actor: str,
    name: str,
    role: Role,
    models: list[str] | None = None,
    expires_at: datetime | None = None,
    requests_per_minute: int | None = None,
) -> tuple[Key, str]:
    """Return the new key and its secret, which is not stored."""
    lock(session, "keys")
    is_reserved = name in (SERVICE.name, COMMAND_LINE)
    if is_reserved or session.scalar(select(Key.id).where(Key.name == name).limit(1)):
        raise ConflictError(
            f"The name {name!r} is taken, or once was. The log, jobs and the audit trail tell "
            "keys by name, so choose another. A key that is not revoked can be rotated."
        )
    key = Key(name=name, role=role, models=models, requests_per_minute=requests_per_minute)
    secret = _issue(session, key, expires_at)
    audit(session, actor, "key.created", key=name, id=key.id, role=role, models=models)
    return key, secret


def rotate_key(
    session: Session,
    actor: str,
    key_id: str,
    overlap_hours: float = DEFAULT_OVERLAP_HOURS,
    expires_at: datetime | None = None,
    *,
    force: bool = False,
) -> tuple[Key, str]:
    """Issue a successor with the same name and rights, and by default the same lifetime."""
    with _changing(session, key_id, force) as old:
        _require_latest(session, old)
        key = Key(
            name=old.name,
            role=old.role,
            models=old.models,
            requests_per_minute=old.requests_per_minute,
        )
        if expires_at is None and old.expires_at and old.expires_at > old.created_at:
            expires_at = now() + (old.expires_at - old.created_at)
        secret = _issue(session, key, expires_at)
        end = now() + timedelta(hours=overlap_hours)
        old.expires_at = min(old.expires_at or end, end)
    audit(session, actor, "key.rotated", key=key.name, id=key.id, replaces=old.id)
    return key, secret


def change_key(
    session: Session, actor: str, key_id: str, changes: dict[str, Any], *, force: bool = False
) -> Key:
    """Set `expires_at` or `requests_per_minute`."""
    with _changing(session, key_id, force) as key:
        _require_latest(session, key)
        for name, value in changes.items():
            setattr(key, name, value)
    audit(session, actor, "key.changed", key=key.name, id=key.id, **changes)
    return key


def revoke_key(session: Session, actor: str, key_id: str, *, force: bool = False) -> None:
    with _changing(session, key_id, force) as key:
        key.revoked_at = key.revoked_at or now()
    audit(session, actor, "key.revoked", key=key.name, id=key.id)


def _issue(session: Session, key: Key, expires_at: datetime | None) -> str:
    if expires_at and expires_at <= now():
        raise InvalidError("A new key's expiry must lie in the future.")
    secret = f"rl_{secrets.token_urlsafe(32)}"
    key.digest, key.expires_at = _digest(secret.encode()), expires_at
    session.add(key)
    session.flush()
    announce_change(session)
    return secret


def _require_latest(session: Session, key: Key) -> None:
    """Otherwise a key that was replaced could come back to life beside its successor."""
    later = select(Key.id).where(Key.name == key.name, Key.created_at > key.created_at)
    if key.revoked_at or session.scalar(later.where(Key.revoked_at.is_(None)).limit(1)):
        raise ConflictError("This key is revoked, or a newer key has its name.")


@contextmanager
def _changing(session: Session, key_id: str, force: bool) -> Iterator[Key]:
    """Refuse a change that brings nearer the day on which nobody can administer the service."""
    lock(session, "keys")
    if (key := session.get(Key, key_id)) is None:
        raise NotFoundError("There is no such key.")
    before = _administered_until(session)
    yield key
    if not force and _administered_until(session) < before:
        raise ConflictError(
            "No other admin key lasts as long as this one, so you could be locked out. "
            "Create another first, or go ahead with `force`."
        )
    announce_change(session)


def _administered_until(session: Session) -> float:
    admins = session.scalars(valid_keys().where(Key.role == Role.ADMIN))
    return max((_expiry(key) for key in admins if key.models is None), default=0.0)


def _expiry(key: Key) -> float:
    return key.expires_at.timestamp() if key.expires_at else math.inf


class Keyring:
    """The valid keys, in memory."""

    def __init__(self, context: Context) -> None:
        self._snapshots = context.snapshots
        self._callers = context.snapshots.watch(_load_callers)
        self._max_failures = context.settings.max_failed_sign_ins
        self._failures, self._requests = Rates(), Rates()
        self._refreshing, self._refreshed = asyncio.Lock(), 0.0

    def recognise(self, secret: bytes) -> Caller | None:
        caller = self._callers.value.get(_digest(secret))
        return caller if caller and caller.expires > time.time() else None

    async def authenticate(self, secret: bytes, client: tuple[str, int] | None = None) -> Caller:
        """Count a request against its key's rate, or a failure against the client's address."""
        caller = self.recognise(secret) or await self._look_again(secret, client)
        self.count_request(caller)
        return caller

    def count_request(self, caller: Caller) -> None:
        rate = caller.requests_per_minute
        if rate and (wait := self._requests.spend(caller.name, rate)):
            raise BusyError(f"The key is at its limit of {rate:,} requests a minute.", wait)

    async def _look_again(self, secret: bytes, client: tuple[str, int] | None) -> Caller:
        """The key may be a moment old. Failures never stop this, or they could lock it out."""
        if not secret:
            raise UnauthenticatedError("Send a key as `Authorization: Bearer KEY` or `X-API-Key`.")
        asked = time.monotonic()
        async with self._refreshing:  # However many wrong keys come, they share one query.
            if self._refreshed <= asked:
                started = time.monotonic()
                await run_in_threadpool(self._snapshots.refresh)
                self._refreshed = started
        if caller := self.recognise(secret):
            return caller
        reason = "The key is unknown, expired or revoked."
        if wait := self._failures.spend(client[0] if client else "", self._max_failures):
            limit = f"This address is past the limit of {self._max_failures:,} failed sign-ins"
            raise BusyError(f"{reason} {limit} a minute.", wait)
        raise UnauthenticatedError(reason)


def _load_callers(session: Session) -> dict[bytes, Caller]:
    return {
        key.digest: Caller(
            name=key.name,
            role=Role(key.role),
            models=None if key.models is None else frozenset(key.models),
            key_id=key.id,
            expires=_expiry(key),
            requests_per_minute=key.requests_per_minute,
        )
        for key in session.scalars(valid_keys())
    }
