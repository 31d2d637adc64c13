"""Trying one webhook's due deliveries, and recording how each went."""

import json
from datetime import datetime, timedelta

import httpx
from django.utils import timezone
from standardwebhooks import Webhook as Signer

from apps.webhooks.addresses import resolve
from apps.webhooks.models import Delivery, Webhook
from controlplane import __version__
from controlplane.core.faults import BadValue

_BATCH = 100
_TIMEOUT = 10
_LONGEST_WAIT = 600
_TRIES_LOGGED = 10
_GIVE_UP_AFTER = timedelta(days=3)
_KEPT = timedelta(days=7)
_PRUNED_TOGETHER = 2000


def new_client() -> httpx.Client:
    """It follows no redirect and uses no proxy, either of which could lead past the check of the address."""
    return httpx.Client(timeout=_TIMEOUT, trust_env=False, headers={"User-Agent": f"mulligan/{__version__}"})


def send_due(http: httpx.Client, webhook_id: int) -> bool:
    """Returns false if the receiver seems to be down. The rest are then left untried."""
    while webhook := Webhook.objects.filter(id=webhook_id, enabled=True).first():
        due = list(webhook.deliveries.filter(next_at__lte=timezone.now()).order_by("next_at", "id")[:_BATCH])
        for delivery in due:
            status, error = _try(http, webhook, delivery)
            _record(webhook, delivery, status, error, timezone.now())
            if status is None or status == 429 or status >= 500:
                return False
        if len(due) < _BATCH:
            break
    return True


def _try(http: httpx.Client, webhook: Webhook, delivery: Delivery) -> tuple[int | None, str]:
    url, body, now = httpx.URL(webhook.url), json.dumps(delivery.payload), timezone.now()
    headers = {
        "Host": url.netloc.decode(),
        "Content-Type": "application/json",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Signer(webhook.secret).sign(delivery.message_id, now, body),
    }
    try:
        addresses = resolve(url)
    except (BadValue, OSError) as error:
        return None, str(error)
    for address in addresses:  # the very ones that were checked: a second look-up could give others
        target, tls = url.copy_with(host=address), {"sni_hostname": url.raw_host.decode()}
        try:
            with http.stream("POST", target, content=body, headers=headers, extensions=tls) as response:
                return response.status_code, "Redirects are not followed." if response.is_redirect else ""
        except httpx.HTTPError as error:
            problem = f"{type(error).__name__}: {error}"[:300]
            if not isinstance(error, httpx.ConnectError):
                break
    return None, problem


def _record(webhook: Webhook, delivery: Delivery, status: int | None, error: str, now: datetime) -> None:
    is_delivered = status is not None and 200 <= status < 300
    entry = {"at": now.isoformat().replace("+00:00", "Z"), "status": status, "error": error}
    Delivery.objects.filter(id=delivery.pk).update(
        tries=delivery.tries + 1,
        log=[*delivery.log, entry][-_TRIES_LOGGED:],
        state=Delivery.State.DELIVERED if is_delivered else Delivery.State.PENDING,
        next_at=None if is_delivered else now + timedelta(seconds=min(2 ** min(delivery.tries, 20), _LONGEST_WAIT)),
    )
    if is_delivered == bool(webhook.failing_since):
        webhook.failing_since = None if is_delivered else now
        Webhook.objects.filter(id=webhook.pk).update(failing_since=webhook.failing_since)


def tidy(now: datetime) -> None:
    for webhook in Webhook.objects.all():
        overdue = webhook.deliveries.filter(next_at__isnull=False, created_at__lt=now - _GIVE_UP_AFTER)
        given_up = list(overdue.values_list("id", flat=True)[:_PRUNED_TOGETHER])
        Delivery.objects.filter(id__in=given_up).update(state=Delivery.State.FAILED, next_at=None)
    old = list(Delivery.objects.filter(created_at__lt=now - _KEPT).values_list("id", flat=True)[:_PRUNED_TOGETHER])
    Delivery.objects.filter(id__in=old).delete()
