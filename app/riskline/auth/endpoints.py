from datetime import datetime
from typing import Annotated

from pydantic import Field
from sqlalchemy import select

from riskline.auth.access import Admin
from riskline.auth.roles import Role
from riskline.auth.service import create_key, revoke_key
from riskline.auth.tables import Key
from riskline.web.routing import MODEL_NAME_PATTERN, AppContext, Page, Paging, View, create_router
from riskline_models.recipe import Strict

router = create_router("/v1/keys", "keys")


class NewKey(Strict):
    name: str = Field(min_length=1, max_length=100)
    role: Role
    models: list[Annotated[str, Field(pattern=MODEL_NAME_PATTERN)]] | None = None
    """Limit the key to these models."""
    expires_at: datetime | None = None


class KeyView(View):
    id: str
    name: str
    role: Role
    models: list[str] | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class CreatedKey(KeyView):
    key: str = Field(description="Shown this once.")


@router.post("", status_code=201)
def add_key(body: NewKey, caller: Admin, context: AppContext) -> CreatedKey:
    with context.database.write() as session:
        key, secret = create_key(session, caller.name, **dict(body))
    return CreatedKey(**dict(KeyView.model_validate(key)), key=secret)


@router.get("")
def list_keys(_: Admin, context: AppContext, window: Paging) -> Page[KeyView]:
    with context.database.read() as session:
        return window.page(session, select(Key).order_by(Key.created_at), KeyView.model_validate)


@router.delete("/{key_id}", status_code=204)
def delete_key(key_id: str, caller: Admin, context: AppContext) -> None:
    with context.database.write() as session:
        revoke_key(session, caller.name, key_id)
    context.snapshots.refresh()
