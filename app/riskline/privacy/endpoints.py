from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field, StrictInt
from sqlalchemy import String, cast, select

from riskline.audit.service import record_mark
from riskline.audit.tables import AuditEntry
from riskline.auth.access import Admin, Trainer
from riskline.predictions.entries import MAX_RECORD_ID_LENGTH, record_key
from riskline.privacy import deletion
from riskline.privacy.erasure import Erasure, erase
from riskline.web.routing import (
    MODEL_NAME_PATTERN,
    AppContext,
    ModelName,
    Moment,
    Page,
    Paging,
    View,
    create_router,
)
from riskline_models.recipe import Strict

router = create_router("/v1", "privacy")


class Person(Strict):
    id: Annotated[str, Field(min_length=1, max_length=MAX_RECORD_ID_LENGTH)] | StrictInt
    model: str | None = Field(None, pattern=MODEL_NAME_PATTERN)
    """By default every model."""
    all_models: bool = False
    """Go ahead although the id is a plain number, and several models have scored it."""


class AuditView(View):
    id: int
    at: datetime
    actor: str
    action: str
    model: str | None
    details: dict[str, Any]


@router.post("/erasures")
def erase_person(body: Person, caller: Admin, context: AppContext) -> Erasure:
    """Erase a record id from the log, outcomes and batch results."""
    return erase(context, caller, body.id, body.model, all_models=body.all_models)


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, caller: Trainer, context: AppContext) -> None:
    deletion.delete_dataset(context, caller, dataset_id)


@router.delete("/models/{name}", status_code=204)
def delete_model(name: ModelName, caller: Admin, context: AppContext) -> None:
    """Delete a model with its versions, log, outcomes, jobs and results."""
    deletion.delete_model(context, caller, name)


@router.get("/audit")
def list_audit_entries(
    _: Admin,
    context: AppContext,
    window: Paging,
    actor: str | None = None,
    action: str | None = None,
    model: str | None = None,
    record_id: Annotated[str | None, Query(alias="id", description="A record's id.")] = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> Page[AuditView]:
    """List who did what, newest first."""
    wanted = {"actor": actor, "action": action, "model": model}
    query = select(AuditEntry).filter_by(**{k: v for k, v in wanted.items() if v is not None})
    if since:
        query = query.where(AuditEntry.at >= since)
    if until:
        query = query.where(AuditEntry.at < until)
    if record_id is not None:
        with context.database.write() as session:
            mark = record_mark(session, record_key(record_id) or "")
        query = query.where(cast(AuditEntry.details, String).contains(mark))
    with context.database.read() as session:
        return window.page(session, query.order_by(AuditEntry.id.desc()), AuditView.model_validate)
