"""The page of one queue, and of one app."""

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.catalog.permissions import visible_apps
from apps.common.lookups import find
from apps.queues.queries import visible_queues


@require_safe
@login_required
def queue_page(request: HttpRequest, name: str) -> HttpResponse:
    queue = find(visible_queues(actor_of(request)), name=name)
    context = {"section": "queues", "queue": queue, "kind": "queue", "name": name, "scope": f"queue:{name}"}
    return render(request, "queues/queue.html", context)


@require_safe
@login_required
def app_page(request: HttpRequest, name: str) -> HttpResponse:
    app = find(visible_apps(actor_of(request)).select_related("definition"), name=name)
    context = {"section": "apps", "app": app, "kind": "app", "name": name, "scope": f"app:{name}"}
    return render(request, "apps/app.html", context)
