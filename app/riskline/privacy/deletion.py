"""Deleting a model with all that belongs to it."""

from riskline.context import Context
from riskline.features import Hook

deleting_model: Hook[[Context, str]] = Hook()
"""Fired before the model's row goes, with no transaction open.

Foreign keys delete the rest in one go, so a listener first empties its large tables with
`delete_in_pieces`.
"""
