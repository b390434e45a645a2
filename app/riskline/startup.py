"""Getting a home folder and a database ready for use."""

import os
from pathlib import Path

from sqlalchemy import select

from riskline.auth.roles import SERVICE, Role
from riskline.auth.service import create_key
from riskline.auth.tables import Key
from riskline.context import Context
from riskline.database import OUTAGES, lock
from riskline.errors import UnavailableError
from riskline.logs import configure_logs, safe_reason
from riskline.settings import Settings, read_settings
from riskline_migrations import upgrade

ADMIN_KEY_FILE = "admin.key"


def open_context(settings: Settings | None = None) -> Context:
    """Open the service's state, and migrate it. Processes that start together migrate once."""
    configure_logs()
    try:
        context = Context(settings or read_settings())
    except ModuleNotFoundError as error:
        raise UnavailableError(f"{error}: install the extra `postgres` or `s3`.") from error
    try:
        for branch, database in (("registry", context.database), ("inbox", context.inbox)):
            with database.write() as session:
                lock(session, "migrations")
                upgrade(session.connection(), branch)
    except OUTAGES as error:
        raise UnavailableError(f"The database cannot be opened: {safe_reason(error)}") from error
    return context


def ensure_admin_key(context: Context) -> Path | None:
    """On a first start, write an admin key to a file that only its owner reads, and return it."""
    with context.database.write() as session:
        lock(session, "keys")
        if session.scalar(select(Key.id).where(Key.name == "admin").limit(1)):
            return None
        _, secret = create_key(session, SERVICE.name, "admin", Role.ADMIN)
        path = context.home / ADMIN_KEY_FILE
        path.unlink(missing_ok=True)
        with path.open("x") as file:  # Before the commit: a key that nobody has must not exist.
            file.write(f"{secret}\n")
            file.flush()
            os.fsync(file.fileno())
        return path
