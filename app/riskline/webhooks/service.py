"""Managing webhooks and their deliveries. All of it is for admins who see every model."""

import base64
import secrets
from contextlib import suppress
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller, Permission
from riskline.context import Context
from riskline.database import lock, now
from riskline.errors import ConflictError, NotFoundError
from riskline.registry.versions import get_model
from riskline.web.routing import Page, Window
from riskline.webhooks.addresses import UnresolvedError, checked_addresses, parse_url
from riskline.webhooks.events import TEST_EVENT, payloads, queue_delivery
from riskline.webhooks.forgetting import delete_deliveries
from riskline.webhooks.schemas import (
    DeliveryView,
    NewWebhook,
    SecretRotation,
    WebhookChange,
    WebhookView,
    WebhookWithSecret,
)
from riskline.webhooks.tables import Delivery, DeliveryState, Webhook

MAX_WEBHOOKS = 50


def create_webhook(context: Context, caller: Caller, new: NewWebhook) -> WebhookWithSecret:
    host = _checked_host(context, caller, new.url)
    with context.database.write() as session:
        lock(session, "webhooks")
        if (session.scalar(select(func.count(Webhook.id))) or 0) >= MAX_WEBHOOKS:
            raise ConflictError(f"There may be at most {MAX_WEBHOOKS} webhooks; delete one.")
        if new.model:
            get_model(session, new.model)
        webhook = Webhook(**new.model_dump(), secret=_new_secret(), created_by=caller.name)
        session.add(webhook)
        session.flush()
        _audit(session, caller, "created", webhook, host=host, events=webhook.events)
    return WebhookWithSecret.model_validate(webhook)


def list_webhooks(context: Context, caller: Caller, window: Window) -> Page[WebhookView]:
    caller.require(Permission.ADMINISTER)
    with context.database.read() as session:
        query = select(Webhook).order_by(Webhook.created_at)
        return window.page(session, query, WebhookView.model_validate)


def read_webhook(context: Context, caller: Caller, webhook_id: str) -> WebhookView:
    with context.database.read() as session:
        return WebhookView.model_validate(_get(session, caller, webhook_id))


def change_webhook(
    context: Context, caller: Caller, webhook_id: str, change: WebhookChange
) -> WebhookView:
    host = None if change.url is None else _checked_host(context, caller, change.url)
    with context.database.write() as session:
        webhook = _get(session, caller, webhook_id)
        for name, value in change.model_dump(exclude_none=True).items():
            setattr(webhook, name, value)
        webhook.paused_until = None
        details = {"host": host, "events": change.events, "enabled": change.enabled}
        _audit(session, caller, "changed", webhook, **details)
    return WebhookView.model_validate(webhook)


def rotate_secret(
    context: Context, caller: Caller, webhook_id: str, rotation: SecretRotation
) -> WebhookWithSecret:
    with context.database.write() as session:
        webhook = _get(session, caller, webhook_id)
        webhook.former_secret, webhook.secret = webhook.secret, _new_secret()
        webhook.former_secret_until = now() + timedelta(hours=rotation.overlap_hours)
        _audit(session, caller, "rotated", webhook)
    return WebhookWithSecret.model_validate(webhook)


def delete_webhook(context: Context, caller: Caller, webhook_id: str) -> None:
    with context.database.write() as session:
        _get(session, caller, webhook_id).enabled = False
    delete_deliveries(context, Delivery.webhook == webhook_id)
    with context.database.write() as session:
        session.delete(webhook := _get(session, caller, webhook_id))
        _audit(session, caller, "deleted", webhook)


def send_test(context: Context, caller: Caller, webhook_id: str) -> DeliveryView:
    with context.database.write() as session:
        webhook = _woken(session, caller, webhook_id)
        delivery = queue_delivery(session, webhook.id, TEST_EVENT, webhook.model, {})
        session.flush()
        _audit(session, caller, "tested", webhook, delivery=delivery.id)
        return _views(session, [delivery])[0]


def list_deliveries(
    context: Context,
    caller: Caller,
    webhook_id: str,
    window: Window,
    state: DeliveryState | None = None,
) -> Page[DeliveryView]:
    """Newest first. Seeing records here is audited, as it is in the prediction log."""
    query = select(Delivery).where(Delivery.webhook == webhook_id)
    if state is not None:
        query = query.where(Delivery.state == state)
    with context.database.read() as session:
        webhook = _get(session, caller, webhook_id)
        newest_first = query.order_by(Delivery.created_at.desc(), Delivery.id)
        rows = window.page(session, newest_first, lambda row: row)
        views = _views(session, rows.items)
    records = [record for view in views for record in view.payload["data"].get("records", ())]
    if shown := sorted(record["prediction_id"] for record in records):
        with context.database.write() as session:
            _audit(session, caller, "read", webhook, count=len(shown), span=[shown[0], shown[-1]])
    return window.of(views, rows.total)


def resend_delivery(
    context: Context, caller: Caller, webhook_id: str, delivery_id: str
) -> DeliveryView:
    """Send it now, under the same id and with a full set of retries."""
    with context.database.write() as session:
        webhook = _woken(session, caller, webhook_id)
        if not _queue_again(session, webhook, Delivery.id == delivery_id):
            raise NotFoundError("This webhook has no such delivery.")
        _audit(session, caller, "resent", webhook, delivery=delivery_id)
        return _views(session, [session.get_one(Delivery, delivery_id)])[0]


def resend_undelivered(context: Context, caller: Caller, webhook_id: str) -> int:
    """After an outage: send now whatever has failed or waits for a retry."""
    with context.database.write() as session:
        webhook = _woken(session, caller, webhook_id)
        is_stuck = Delivery.error.is_not(None) & Delivery.lease.is_(None)
        count = _queue_again(session, webhook, is_stuck)
        _audit(session, caller, "resent", webhook, deliveries=count)
    return count


def _get(session: Session, caller: Caller, webhook_id: str) -> Webhook:
    caller.require(Permission.ADMINISTER)
    if (webhook := session.get(Webhook, webhook_id)) is None:
        raise NotFoundError("There is no such webhook.")
    return webhook


def _woken(session: Session, caller: Caller, webhook_id: str) -> Webhook:
    webhook = _get(session, caller, webhook_id)
    if not webhook.enabled:
        raise ConflictError('The webhook is disabled; set "enabled": true first.')
    webhook.paused_until = None
    return webhook


def _queue_again(session: Session, webhook: Webhook, which: ColumnElement[bool]) -> int:
    session.flush()
    chosen = update(Delivery).where(Delivery.webhook == webhook.id, which)
    again = chosen.values(state=DeliveryState.PENDING, due_at=now(), attempts=0, lease=None)
    return session.connection().execute(again).rowcount


def _views(session: Session, deliveries: list[Delivery]) -> list[DeliveryView]:
    return [
        DeliveryView.model_validate(delivery).model_copy(update={"payload": payload})
        for delivery, payload in zip(deliveries, payloads(session, deliveries), strict=True)
    ]


def _checked_host(context: Context, caller: Caller, text: str) -> str:
    """Refuse early what would be refused at each delivery. A name may be yet to appear in DNS."""
    caller.require(Permission.ADMINISTER)
    url = parse_url(text)
    with suppress(UnresolvedError):
        checked_addresses(url, context.settings.webhook_allowed_networks)
    return url.host


def _new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def _audit(session: Session, caller: Caller, action: str, webhook: Webhook, **details: Any) -> None:
    """The trail gets a url's host alone, since its path or query may be a credential."""
    audit(session, caller.name, f"webhook.{action}", webhook.model, webhook=webhook.id, **details)
