from typing import Annotated

from fastapi import Query
from sqlalchemy import select

from riskline.auth import service
from riskline.auth.access import Admin
from riskline.auth.schemas import CreatedKey, KeyLimits, KeyView, NewKey, Rotation
from riskline.auth.tables import Key
from riskline.web.routing import AppContext, Page, Paging, create_router

router = create_router("/v1/keys", "keys")

Force = Annotated[bool, Query(description="Go ahead although no other admin key lasts as long.")]


@router.post("", status_code=201)
def add_key(body: NewKey, caller: Admin, context: AppContext) -> CreatedKey:
    with context.database.write() as session:
        return CreatedKey.of(*service.create_key(session, caller.name, **dict(body)))


@router.get("")
def list_keys(_: Admin, context: AppContext, window: Paging) -> Page[KeyView]:
    with context.database.read() as session:
        return window.page(session, select(Key).order_by(Key.created_at), KeyView.model_validate)


@router.patch("/{key_id}")
def change_key(
    key_id: str, body: KeyLimits, caller: Admin, context: AppContext, force: Force = False
) -> KeyView:
    """Set a key's expiry or rate. Null lifts one."""
    changes = body.model_dump(exclude_unset=True)
    with context.database.write() as session:
        key = service.change_key(session, caller.name, key_id, changes, force=force)
    context.snapshots.refresh()
    return KeyView.model_validate(key)


@router.post("/{key_id}/rotate", status_code=201)
def rotate_key(
    key_id: str,
    caller: Admin,
    context: AppContext,
    body: Rotation | None = None,
    force: Force = False,
) -> CreatedKey:
    """Issue a successor with the same name and rights. The old key works on for a while."""
    rotation = dict(body or Rotation())
    with context.database.write() as session:
        created = service.rotate_key(session, caller.name, key_id, **rotation, force=force)
    context.snapshots.refresh()
    return CreatedKey.of(*created)


@router.delete("/{key_id}", status_code=204)
def revoke_key(key_id: str, caller: Admin, context: AppContext, force: Force = False) -> None:
    with context.database.write() as session:
        service.revoke_key(session, caller.name, key_id, force=force)
    context.snapshots.refresh()
