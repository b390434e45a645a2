"""Keeping what was limited to a deleted model away from a new model of its name."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.auth.tables import Key
from riskline.database import lock, new_id
from riskline.datasets.tables import Dataset
from riskline.features import Hook

listing_scoped: Hook[[list[Any]]] = Hook()
"""A listener appends its tables whose `models` are those of a limited key."""


def retire_name(session: Session, model: str) -> None:
    """Rename it in every scope. Merely dropping it would open its datasets to narrower keys."""
    lock(session, "keys")
    retired, tables = f"{model} (deleted {new_id()[:8]})", list[Any]([Key, Dataset])
    listing_scoped.fire(tables)
    for table in tables:
        for row in session.scalars(select(table).where(table.models.is_not(None))).all():
            if model in row.models:
                row.models = [retired if name == model else name for name in row.models]
