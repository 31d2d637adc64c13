from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import Count, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.dashboard.forms.notifications import NotificationForm
from apps.dashboard.views.common import PAGE, form_page, number, posted, report_switch, showing_refusals
from apps.dashboard.views.saving import is_repeat, new_key, note_sent, save
from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.services import editing
from controlplane.core.alerts.events import ENDS

_CONDITIONS_SHOWN = 20


@require_safe
@login_required
def notification_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    newest = Delivery.objects.filter(webhook=OuterRef("pk")).order_by("-id").values("id")[:1]
    listed: list[Any] = list(editing.visible_notifications(actor).annotate(newest=Subquery(newest)).order_by("id"))
    latest = Delivery.objects.in_bulk([each.newest for each in listed if each.newest])
    conditions = editing.visible_conditions(actor)
    context = {
        "section": "notifications",
        "rows": [(each, _chosen(each), latest.get(each.newest)) for each in listed],
        "conditions": conditions.order_by("-id")[:_CONDITIONS_SHOWN],
        "more_conditions": max(0, conditions.aggregate(all=Count("id"))["all"] - _CONDITIONS_SHOWN),
        "lacks_public_url": not settings.PUBLIC_URL and any(each.kind == Webhook.Kind.APPRISE for each in listed),
    }
    return render(request, "notifications/list.html", context)


def _chosen(notification: Webhook) -> list[str]:
    return [event for event in notification.events if event not in ENDS] or notification.events


@require_safe
@login_required
def notification_page(request: HttpRequest, pk: str) -> HttpResponse:
    notification = editing.find_notification(actor_of(request), int(pk))
    earlier = notification.deliveries.filter(id__lt=number(request, "before") or 2**62)
    found = list(earlier.order_by("-id")[: PAGE + 1])
    context = {
        "section": "notifications",
        "notification": notification,
        "counting": notification.groups.filter(count__gt=0).order_by("until")[:PAGE],
        "deliveries": found[:PAGE],
        "now": timezone.now(),
        "older": found[PAGE - 1].pk if found[PAGE:] else None,
    }
    return render(request, "notifications/notification.html", context)


@require_POST
@login_required
def act(request: HttpRequest, pk: str, action: str) -> HttpResponse:
    with showing_refusals(request):
        if action == "test":
            editing.send_test(actor_of(request), int(pk))
            messages.info(request, "A test is on its way. The deliveries below show how it goes.")
        else:
            was, wanted = editing.find_notification(actor_of(request), int(pk)).enabled, "on" in request.POST
            editing.change_notification(actor_of(request), int(pk), {"enabled": wanted})
            state = "on" if wanted else "off"
            report_switch(request, was != wanted, f"It is now {state}.", f"It was {state} already.")
    return redirect("notification", pk)


@never_cache
@sensitive_post_parameters("url")
@form_page
def edit(request: HttpRequest, pk: str = "") -> HttpResponse:
    """A webhook's new secret is in this answer only: not in the session, and not in a URL."""
    visible = editing.visible_notifications(actor := actor_of(request))
    stored = find(visible, "notification", id=int(pk)) if pk else None
    if is_repeat(request):
        messages.info(request, "That webhook was made already. Its secret is shown only once.")
        return redirect("notifications")
    form = NotificationForm(posted(request), stored, actor)
    if saved := save(
        request, form, "notification", editing.create_notification, editing.change_notification, stored and stored.pk
    ):
        if stored or saved.kind != Webhook.Kind.WEBHOOK:
            return redirect("notification", saved.pk)
        note_sent(request)
        return render(request, "notifications/made.html", {"section": "notifications", "notification": saved})
    context = {"section": "notifications", "form": form, "notification": stored, "once": new_key(request)}
    return render(request, "notifications/edit.html", context)
