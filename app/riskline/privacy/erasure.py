"""Erasing a person, by record id."""

from sqlalchemy.orm import Session

from riskline.context import Context
from riskline.features import Hook

erasing: Hook[[Context, Session, str | None, str]] = Hook()
"""A model (None for all) and a record id, spelt by `record_key`.

Fired in the transaction that deletes the person's predictions, while they are still there.
"""
