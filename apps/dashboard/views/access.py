"""Tokens, and the audit log."""

from collections.abc import Callable

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.accounts.queries import visible_entries
from apps.accounts.services import tokens as services
from apps.common.lookups import in_subtree
from apps.dashboard.forms.cluster import TokenForm
from apps.dashboard.views.common import PAGE, form_page, number, posted
from apps.dashboard.views.saving import is_repeat, new_key, note_sent
from apps.monitoring.queries import unknown_names
from controlplane.core.parsing.values import storable

_AUDIT_FILTERS: dict[str, Callable[[str], Q]] = {
    "user": lambda name: Q(user=name),
    "action": lambda text: Q(action__icontains=text),
    "target": lambda text: Q(target__icontains=text),
    "queue": in_subtree,
}


@never_cache
@form_page
def tokens(request: HttpRequest) -> HttpResponse:
    """A new secret is in this answer only: not in the session, and not in a URL."""
    actor, secret = actor_of(request), ""
    if is_repeat(request):
        messages.info(request, "That token was made already. It is shown only once; if it is lost, revoke it.")
        return redirect("tokens")
    form = TokenForm(posted(request), actor)
    if form.is_valid():
        with form.showing_errors():
            typed = form.cleaned_data
            secret = services.create_token(
                typed["user"], typed["role"], form.names("apps"), typed["expires"] or None, actor, typed["name"]
            )
            note_sent(request)
            form = TokenForm(None, actor)
    listed = services.visible_tokens(actor).select_related("user").order_by("-id")
    context = {"section": "tokens", "form": form, "secret": secret, "tokens": listed, "now": timezone.now()}
    return render(request, "access/tokens.html", context | {"once": new_key(request)})


@require_safe
@login_required
def audit(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    given = {name: text for name in _AUDIT_FILTERS if (text := storable(request.GET.get(name, "")[:200]).strip())}
    matching = visible_entries(actor).filter(*(_AUDIT_FILTERS[name](text) for name, text in given.items()))
    entries = list(matching.filter(id__lt=number(request, "before") or 2**62).order_by("-id")[: PAGE + 1])
    context = {
        "section": "audit",
        "entries": entries[:PAGE],
        "older": entries[PAGE - 1].pk if entries[PAGE:] else None,
        "is_filtered": bool(given),
        "unknown": [] if entries else list(unknown_names.in_filters(actor, request.GET)),  # entries outlive names
    }
    return render(request, "access/audit.html", context)
