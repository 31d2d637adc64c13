"""Tokens, and the audit log."""

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.accounts.queries import visible_entries
from apps.accounts.services import tokens as services
from apps.dashboard.forms.cluster import TokenForm
from apps.dashboard.views.common import PAGE, form_page, number, posted


@never_cache
@form_page
def tokens(request: HttpRequest) -> HttpResponse:
    """A new secret is in this answer only: not in the session, and not in a URL."""
    actor, secret = actor_of(request), ""
    form = TokenForm(posted(request), actor)
    if form.is_valid():
        with form.showing_errors():
            typed = form.cleaned_data
            apps = typed["apps"].replace(",", " ").split()
            secret = services.create_token(
                typed["user"], typed["role"], apps, typed["expires"] or None, actor, typed["name"]
            )
            form = TokenForm(None, actor)
    listed = services.visible_tokens(actor).select_related("user").order_by("-id")
    context = {"section": "tokens", "form": form, "secret": secret, "tokens": listed, "now": timezone.now()}
    return render(request, "access/tokens.html", context)


@require_safe
@login_required
def audit(request: HttpRequest) -> HttpResponse:
    visible = visible_entries(actor_of(request))
    entries = list(visible.filter(id__lt=number(request, "before") or 2**62).order_by("-id")[: PAGE + 1])
    context = {"section": "audit", "entries": entries[:PAGE], "older": entries[PAGE - 1].pk if entries[PAGE:] else None}
    return render(request, "access/audit.html", context)
