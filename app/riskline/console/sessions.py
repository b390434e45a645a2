"""Sessions. The cookie holds a random token, and the database knows whose it is."""

import hashlib
import hmac
import secrets
from datetime import timedelta

from sqlalchemy import delete

from riskline.audit.service import audit
from riskline.auth.roles import Caller, Role
from riskline.auth.service import valid_keys
from riskline.console.tables import ConsoleSession
from riskline.context import Context
from riskline.database import now

LIFETIME = timedelta(hours=8)


def open_session(context: Context, caller: Caller) -> str:
    token = secrets.token_urlsafe(32)
    with context.database.write() as session:
        session.execute(delete(ConsoleSession).where(ConsoleSession.expires_at <= now()))
        session.add(
            ConsoleSession(digest=_digest(token), key_id=caller.key_id, expires_at=now() + LIFETIME)
        )
        audit(session, caller.name, "console.signed_in")
    return token


def find_caller(context: Context, token: str) -> Caller | None:
    """Ask the database each time, so that every replica sees a sign-out or revocation at once."""
    is_open = ConsoleSession.digest == _digest(token), ConsoleSession.expires_at > now()
    with context.database.read() as session:
        key = session.scalar(valid_keys().join(ConsoleSession).where(*is_open))
    if key is None:
        return None
    models = None if key.models is None else frozenset(key.models)
    return Caller(
        key.name, Role(key.role), models, key.id, requests_per_minute=key.requests_per_minute
    )


def close_session(context: Context, caller: Caller, token: str) -> None:
    with context.database.write() as session:
        session.execute(delete(ConsoleSession).where(ConsoleSession.digest == _digest(token)))
        audit(session, caller.name, "console.signed_out")


def form_token(token: str) -> str:
    """Return what a page must send back. Another site can read neither it nor the cookie."""
    return hmac.new(token.encode(), b"form", "sha256").hexdigest()


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
