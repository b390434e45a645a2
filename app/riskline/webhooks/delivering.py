"""The worker's side: a thread for each receiver that has work, and a lease on each attempt."""

import random
import threading
from datetime import timedelta

import httpx
import msgspec
import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import SERVICE
from riskline.context import Context
from riskline.database import new_id, now
from riskline.webhooks.events import payloads
from riskline.webhooks.sending import TIMEOUT_SECONDS, Outcome, Sender, signed_headers
from riskline.webhooks.tables import Delivery, DeliveryState, Webhook

RETRY_SECONDS = (5, 300, 1_800, *(3_600 * hours for hours in (2, 5, 10, 14, 20, 24)))

_LEASE = timedelta(seconds=6 * TIMEOUT_SECONDS)  # Resolving the name comes on top of the timeout.
_DOWN_OR_BUSY = (None, 429, 502, 503, 504)
_GONE = 410
_LONGEST_WAIT_SECONDS = 3_600

log = structlog.get_logger()


class Couriers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._sender = Sender(context.settings.webhook_allowed_networks, httpx.create_ssl_context())
        self._busy: set[str] = set()

    def dispatch(self, webhook_id: str) -> None:
        if webhook_id not in self._busy:
            thread = threading.Thread(target=self._drain, args=(webhook_id,), daemon=True)
            self._busy.add(webhook_id)
            try:
                thread.start()
            except RuntimeError:
                self._busy.discard(webhook_id)
                raise

    def _drain(self, webhook_id: str) -> None:
        try:
            while deliver_next(self._context, self._sender, webhook_id):
                pass
        except Exception:
            log.exception("webhook_delivery_broke", webhook=webhook_id)
        finally:
            self._busy.discard(webhook_id)


def deliver_next(context: Context, sender: Sender, webhook_id: str) -> bool:
    """Attempt a webhook's longest-due delivery, and return whether there was one."""
    due = select(Delivery).where(Delivery.webhook == webhook_id, Delivery.due_at <= now())
    with context.database.write() as session:
        webhook = session.scalar(select(Webhook).where(Webhook.id == webhook_id, Webhook.is_open()))
        first = due.order_by(Delivery.due_at).limit(1).with_for_update(skip_locked=True)
        if webhook is None or (delivery := session.scalar(first)) is None:
            return False
        delivery.lease, delivery.due_at = new_id(), now() + _LEASE
        delivery.attempts, delivery.attempted_at = delivery.attempts + 1, now()
        body = msgspec.json.encode(payloads(session, [delivery])[0])
    headers = signed_headers(delivery.id, now(), body, webhook.secrets())
    outcome = sender.send(webhook.url, headers, body)
    with context.database.write() as session:
        # The webhook is locked first, as by whoever deletes it.
        receiver = session.get(Webhook, webhook_id, with_for_update={"key_share": True})
        leased = select(Delivery).where(
            Delivery.id == delivery.id, Delivery.lease == delivery.lease
        )
        if receiver and (current := session.scalar(leased.with_for_update())):
            _settle(current, outcome)
            if receiver.url == webhook.url:
                _heed(session, receiver, outcome)
    return True


def _settle(delivery: Delivery, outcome: Outcome) -> None:
    delivery.status, delivery.error = outcome.status, outcome.error
    delivery.lease = delivery.due_at = None
    if outcome.error is None:
        delivery.state = DeliveryState.DELIVERED
    elif outcome.status == _GONE or delivery.attempts > len(RETRY_SECONDS):
        delivery.state = DeliveryState.FAILED
        log.warning("webhook_delivery_failed", webhook=delivery.webhook, delivery=delivery.id)
    else:
        delivery.due_at = now() + _wait(outcome, delivery.attempts - 1) * random.uniform(1, 1.2)


def _heed(session: Session, webhook: Webhook, outcome: Outcome) -> None:
    """Act on what the answer says of the receiver as a whole."""
    if outcome.status == _GONE and webhook.enabled:
        webhook.enabled = False
        audit(session, SERVICE.name, "webhook.disabled", webhook.model, webhook=webhook.id)
    elif outcome.status in _DOWN_OR_BUSY:
        webhook.paused_until = now() + _wait(outcome, 0)


def _wait(outcome: Outcome, retry: int) -> timedelta:
    asked = min(outcome.retry_after, _LONGEST_WAIT_SECONDS)
    return timedelta(seconds=max(RETRY_SECONDS[retry], asked))
