from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.permissions import actor_of
from apps.dashboard.views.common import showing_refusals
from apps.monitoring.queries import unknown_names
from apps.suggestions import services
from apps.suggestions.models import DISMISSED_FOR
from apps.suggestions.serializers import editor_path
from controlplane.core.parsing.errors import Invalid


def _filters(request: HttpRequest) -> dict[str, str]:
    return {name: given for name in ("queue", "app") if (given := request.GET.get(name, "").strip())}


def _context(request: HttpRequest, filters: dict[str, str]) -> dict[str, Any]:
    try:
        found = services.report(actor_of(request), filters)
    except Invalid as error:
        return {"errors": error.errors, "filters": urlencode(filters)}
    listed = [(suggestion, editor_path(suggestion)) for suggestion in found.results]
    return {"found": found, "listed": listed, "filters": urlencode(filters)}


@require_safe
@login_required
def suggestion_list(request: HttpRequest) -> HttpResponse:
    context = _context(request, _filters(request))
    unknown = [] if "errors" in context else list(unknown_names.in_filters(actor_of(request), request.GET))
    return render(request, "suggestions/list.html", {"section": "suggestions", "unknown": unknown, **context})


@require_safe
@login_required
def card(request: HttpRequest) -> HttpResponse:
    """For other pages, which load it after themselves. With ?scope=, it is about that scope's jobs."""
    kind, _, name = request.GET.get("scope", "").partition(":")
    context = {} if kind == "job" else _context(request, {kind: name} if kind in ("queue", "app") else {})
    return render(request, "suggestions/card.html", context)


@require_POST
@login_required
def act(request: HttpRequest, action: str) -> HttpResponse:
    actor = actor_of(request)
    topic = {name: given for name in ("scope", "kind", "cause") if (given := request.POST.get(name))}
    with showing_refusals(request):
        if action == "dismiss":
            services.dismiss(actor, topic)
            messages.success(request, f"Dismissed for {DISMISSED_FOR.days} days. The policy is unchanged.")
        elif services.restore(actor, topic):
            messages.success(request, "The suggestion is shown again.")
        else:
            messages.info(request, "That suggestion was not dismissed.")
    return redirect(reverse("suggestions", query=_filters(request)))
