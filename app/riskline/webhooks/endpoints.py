from riskline.auth.access import Admin
from riskline.web.routing import AppContext, Page, Paging, create_router
from riskline.webhooks import service
from riskline.webhooks.schemas import (
    DeliveryView,
    NewWebhook,
    Resent,
    SecretRotation,
    WebhookChange,
    WebhookView,
    WebhookWithSecret,
)
from riskline.webhooks.tables import DeliveryState

router = create_router("/v1/webhooks", "webhooks")


@router.post("", status_code=201)
def add_webhook(body: NewWebhook, caller: Admin, context: AppContext) -> WebhookWithSecret:
    return service.create_webhook(context, caller, body)


@router.get("")
def list_webhooks(caller: Admin, context: AppContext, window: Paging) -> Page[WebhookView]:
    return service.list_webhooks(context, caller, window)


@router.get("/{webhook_id}")
def read_webhook(webhook_id: str, caller: Admin, context: AppContext) -> WebhookView:
    return service.read_webhook(context, caller, webhook_id)


@router.patch("/{webhook_id}")
def change_webhook(
    webhook_id: str, body: WebhookChange, caller: Admin, context: AppContext
) -> WebhookView:
    return service.change_webhook(context, caller, webhook_id, body)


@router.delete("/{webhook_id}", status_code=204)
def delete_webhook(webhook_id: str, caller: Admin, context: AppContext) -> None:
    service.delete_webhook(context, caller, webhook_id)


@router.post("/{webhook_id}/rotate")
def rotate_webhook_secret(
    webhook_id: str, caller: Admin, context: AppContext, body: SecretRotation | None = None
) -> WebhookWithSecret:
    return service.rotate_secret(context, caller, webhook_id, body or SecretRotation())


@router.post("/{webhook_id}/test", status_code=202)
def send_test_event(webhook_id: str, caller: Admin, context: AppContext) -> DeliveryView:
    return service.send_test(context, caller, webhook_id)


@router.get("/{webhook_id}/deliveries")
def list_deliveries(
    webhook_id: str,
    caller: Admin,
    context: AppContext,
    window: Paging,
    state: DeliveryState | None = None,
) -> Page[DeliveryView]:
    return service.list_deliveries(context, caller, webhook_id, window, state)


@router.post("/{webhook_id}/deliveries/{delivery_id}/resend", status_code=202)
def resend_delivery(
    webhook_id: str, delivery_id: str, caller: Admin, context: AppContext
) -> DeliveryView:
    return service.resend_delivery(context, caller, webhook_id, delivery_id)


@router.post("/{webhook_id}/resend", status_code=202)
def resend_undelivered(webhook_id: str, caller: Admin, context: AppContext) -> Resent:
    """Send now whatever has failed or waits for a retry."""
    return Resent(deliveries=service.resend_undelivered(context, caller, webhook_id))
