"""Keys, webhooks and the audit trail."""

from typing import Any

from fastapi import Response

from riskline.auth import endpoints as keys
from riskline.auth.schemas import NewKey
from riskline.console.visits import Admin, Form, Visit, page_router
from riskline.database import now
from riskline.privacy.endpoints import list_audit_entries
from riskline.web.bodies import validate_part
from riskline.web.routing import Paging, Window
from riskline.webhooks import service as webhooks
from riskline.webhooks.events import Event
from riskline.webhooks.schemas import NewWebhook, SecretRotation, WebhookChange

router = page_router()


@router.get("/keys")
def show_keys(visit: Admin, window: Paging) -> Response:
    return _keys_page(visit, window)


@router.post("/keys")
def create_key(visit: Admin, form: Form) -> Response:
    models = form.get("models", "").replace(",", " ").split() or None
    new = validate_part(NewKey, {**form, "models": models})
    return _keys_page(visit, Window(), created=keys.add_key(new, visit.caller, visit.context))


@router.post("/keys/{key_id}/rotate")
def replace_key(key_id: str, visit: Admin) -> Response:
    return _keys_page(visit, Window(), created=keys.rotate_key(key_id, visit.caller, visit.context))


@router.post("/keys/{key_id}/revoke")
def end_key(key_id: str, visit: Admin) -> Response:
    keys.revoke_key(key_id, visit.caller, visit.context)
    return visit.go_to("/keys", done="revoked")


def _keys_page(visit: Visit, window: Window, **values: Any) -> Response:
    page = keys.list_keys(visit.caller, visit.context, window)
    return visit.show("keys.html", page=page, now=now(), **values)


@router.get("/webhooks")
def show_webhooks(visit: Admin, window: Paging) -> Response:
    page = webhooks.list_webhooks(visit.context, visit.caller, window)
    usual = NewWebhook.model_fields["events"].default
    return visit.show("webhooks.html", page=page, events=list(Event), usual=usual)


@router.post("/webhooks")
def create_webhook(visit: Admin, form: Form) -> Response:
    new = validate_part(NewWebhook, {**form, "events": form.getlist("events")})
    created = webhooks.create_webhook(visit.context, visit.caller, new)
    return _webhook_page(visit, created.id, Window(), secret=created.secret)


@router.get("/webhooks/{webhook_id}")
def show_webhook(webhook_id: str, visit: Admin, window: Paging) -> Response:
    return _webhook_page(visit, webhook_id, window)


@router.post("/webhooks/{webhook_id}")
def switch_webhook(webhook_id: str, visit: Admin, form: Form) -> Response:
    change = validate_part(WebhookChange, dict(form))
    webhooks.change_webhook(visit.context, visit.caller, webhook_id, change)
    return visit.go_to(f"/webhooks/{webhook_id}", done="saved")


@router.post("/webhooks/{webhook_id}/rotate")
def replace_secret(webhook_id: str, visit: Admin) -> Response:
    rotated = webhooks.rotate_secret(visit.context, visit.caller, webhook_id, SecretRotation())
    return _webhook_page(visit, webhook_id, Window(), secret=rotated.secret)


@router.post("/webhooks/{webhook_id}/test")
def send_test(webhook_id: str, visit: Admin) -> Response:
    webhooks.send_test(visit.context, visit.caller, webhook_id)
    return visit.go_to(f"/webhooks/{webhook_id}", done="queued")


@router.post("/webhooks/{webhook_id}/resend")
def send_again(webhook_id: str, visit: Admin) -> Response:
    webhooks.resend_undelivered(visit.context, visit.caller, webhook_id)
    return visit.go_to(f"/webhooks/{webhook_id}", done="queued")


@router.post("/webhooks/{webhook_id}/delete")
def remove_webhook(webhook_id: str, visit: Admin) -> Response:
    webhooks.delete_webhook(visit.context, visit.caller, webhook_id)
    return visit.go_to("/webhooks", done="deleted")


def _webhook_page(visit: Visit, webhook_id: str, window: Window, **values: Any) -> Response:
    return visit.show(
        "webhook.html",
        webhook=webhooks.read_webhook(visit.context, visit.caller, webhook_id),
        page=webhooks.list_deliveries(visit.context, visit.caller, webhook_id, window),
        **values,
    )


@router.get("/audit")
def show_audit_trail(
    visit: Admin, window: Paging, actor: str = "", action: str = "", model: str = ""
) -> Response:
    wanted = actor.strip() or None, action.strip() or None, model.strip() or None
    page = list_audit_entries(visit.caller, visit.context, window, *wanted)
    return visit.show("audit.html", page=page)
