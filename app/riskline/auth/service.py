"""Making, revoking and recognising keys."""

import hashlib
import math
import secrets
import time
from datetime import datetime

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller, Role
from riskline.auth.tables import Key
from riskline.context import Context
from riskline.database import lock, now
from riskline.errors import ConflictError, NotFoundError, UnauthenticatedError
from riskline.snapshots import announce_change


def _digest(secret: bytes) -> bytes:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret).digest()


def create_key(
    session: Session,
    actor: str,
    name: str,
    role: Role,
    models: list[str] | None = None,
    expires_at: datetime | None = None,
) -> tuple[Key, str]:
    """Return the new key and its secret, which is not stored."""
    lock(session, "keys")
    if session.scalar(select(Key.id).where(Key.name == name, Key.revoked_at.is_(None))):
        raise ConflictError(f"A key named {name!r} exists; the audit trail tells keys by name.")
    secret = f"rl_{secrets.token_urlsafe(32)}"
    key = Key(
        name=name, role=role, models=models, expires_at=expires_at, digest=_digest(secret.encode())
    )
    session.add(key)
    session.flush()
    audit(session, actor, "key.created", key=name, role=role, models=models)
    announce_change(session)
    return key, secret


def revoke_key(session: Session, actor: str, key_id: str) -> None:
    if (key := session.get(Key, key_id)) is None:
        raise NotFoundError("There is no such key.")
    key.revoked_at = key.revoked_at or now()
    audit(session, actor, "key.revoked", key=key.name)
    announce_change(session)


class Keyring:
    """The valid keys, in memory."""

    def __init__(self, context: Context) -> None:
        self._snapshots = context.snapshots
        self._callers = context.snapshots.watch(_load_callers)

    def recognise(self, secret: bytes) -> Caller | None:
        caller = self._callers.value.get(_digest(secret))
        return caller if caller and caller.expires > time.time() else None

    async def authenticate(self, secret: bytes) -> Caller:
        if not secret:
            raise UnauthenticatedError("Send a key as `Authorization: Bearer KEY` or `X-API-Key`.")
        if caller := self.recognise(secret):
            return caller
        await run_in_threadpool(self._snapshots.refresh)  # It may be a moment old.
        if caller := self.recognise(secret):
            return caller
        raise UnauthenticatedError("The key is unknown, expired or revoked.")


def _load_callers(session: Session) -> dict[bytes, Caller]:
    return {
        key.digest: Caller(
            name=key.name,
            role=Role(key.role),
            models=None if key.models is None else frozenset(key.models),
            key_id=key.id,
            expires=key.expires_at.timestamp() if key.expires_at else math.inf,
        )
        for key in session.scalars(select(Key).where(Key.revoked_at.is_(None)))
    }
