from fastapi import Response
from fastapi.responses import HTMLResponse
from sqlalchemy import select

from riskline.audit.service import audit
from riskline.auth.access import AnyKey, Reader, Trainer
from riskline.auth.roles import Permission
from riskline.context import Context
from riskline.errors import ConflictError
from riskline.registry import promotion
from riskline.registry.changes import change_model
from riskline.registry.schemas import (
    ModelChange,
    ModelView,
    Promotion,
    Rollback,
    VersionSummary,
    VersionView,
)
from riskline.registry.tables import Version
from riskline.registry.versions import (
    fetch_bundle,
    get_model,
    get_version,
    load_model,
    visible_models,
)
from riskline.web.routing import AppContext, ModelName, Page, Paging, VersionNumber, create_router

router = create_router("/v1/models", "models")


@router.get("")
def list_models(caller: AnyKey, context: AppContext, window: Paging) -> Page[ModelView]:
    with context.database.read() as session:
        rows = window.page(session, visible_models(caller), lambda row: row)
        return window.of(ModelView.of_all(session, rows.items), rows.total)


@router.get("/{name}")
def read_model(name: ModelName, _: AnyKey, context: AppContext) -> ModelView:
    return _current_view(context, name)


@router.patch("/{name}")
def update_model(
    name: ModelName, body: ModelChange, caller: Trainer, context: AppContext
) -> ModelView:
    """Set the aliases or, as an admin, require approval or suspend the model."""
    with context.database.write() as session:
        change_model(session, caller, name, body)
    return _current_view(context, name)


@router.get("/{name}/versions")
def list_versions(
    name: ModelName, _: Reader, context: AppContext, window: Paging
) -> Page[VersionSummary]:
    with context.database.read() as session:
        get_model(session, name)
        query = select(Version).where(Version.model == name).order_by(Version.number)
        return window.page(session, query, VersionSummary.model_validate)


@router.get("/{name}/versions/{number}")
def read_version(
    name: ModelName, number: VersionNumber, _: Reader, context: AppContext
) -> VersionView:
    with context.database.read() as session:
        return VersionView.of(get_version(session, name, number))


@router.get("/{name}/versions/{number}/card", response_class=HTMLResponse)
def read_version_card(
    name: ModelName, number: VersionNumber, _: Reader, context: AppContext
) -> str:
    """The version's report as one printable page."""
    from riskline_models.card.page import render_card

    with context.database.read() as session:
        file = get_version(session, name, number).file
    return render_card(load_model(context, file), f"{name}, version {number}")


@router.get("/{name}/versions/{number}/bundle", response_class=Response)
def export_version(
    name: ModelName,
    number: VersionNumber,
    caller: Trainer,
    context: AppContext,
    with_training_rows: bool = False,
) -> Response:
    """Download the version as one file. One that holds training rows takes an admin's override."""
    with context.database.read() as session:
        version = get_version(session, name, number)
    if version.contains_training_rows:
        caller.require(Permission.ADMINISTER, name)
        if not with_training_rows:
            raise ConflictError("This version holds training rows; add ?with_training_rows=true.")
    content = fetch_bundle(context, version.file)
    with context.database.write() as session:
        rows = version.contains_training_rows
        audit(session, caller.name, "version.exported", name, version=number, training_rows=rows)
    headers = {"Content-Disposition": f'attachment; filename="{name}-{number}.riskline"'}
    return Response(content, media_type="application/zip", headers=headers)


@router.post("/{name}/promote")
def promote_version(
    name: ModelName, body: Promotion, caller: Trainer, context: AppContext
) -> ModelView:
    promotion.prove_loadable(context, name, body.version)
    with context.database.write() as session:
        promotion.promote(session, caller, name, body.version, force=body.force, note=body.note)
    return _current_view(context, name)


@router.post("/{name}/rollback")
def roll_back_model(
    name: ModelName, caller: Trainer, context: AppContext, body: Rollback | None = None
) -> ModelView:
    body = body or Rollback()
    promotion.prove_loadable(context, name, body.version)
    with context.database.write() as session:
        promotion.roll_back(session, caller, name, body.version, force=body.force, note=body.note)
    return _current_view(context, name)


def _current_view(context: Context, name: str) -> ModelView:
    context.snapshots.refresh()  # Whoever reads of a champion is served by it next.
    with context.database.read() as session:
        return ModelView.of(session, get_model(session, name))
