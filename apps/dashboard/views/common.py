"""What several pages' views share."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, QueryDict
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from apps.accounts.permissions import actor_of
from apps.failures.queries.selection import Selection
from apps.monitoring.queries import unknown_names
from controlplane.core.parsing.errors import Conflict, Invalid

PAGE = 50
_WINDOWS = {"1h": "1 hour", "24h": "24 hours", "7d": "7 days"}
_FILTERS = ("window", "queue", "app", "version", "worker")


@contextmanager
def showing_refusals(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except (Conflict, Invalid) as error:
        messages.error(request, str(error))


def selected(request: HttpRequest) -> tuple[Selection, dict[str, Any]]:
    """The part of the history that the URL names, and what the filter form needs. A bad filter matches nothing."""
    now, window = timezone.now(), request.GET.get("window") or "24h"
    context: dict[str, Any] = {"windows": _WINDOWS | {window: _WINDOWS.get(window, window)}}
    given = {name: request.GET.get(name, "") for name in _FILTERS}
    try:
        selection = Selection.read(actor_of(request), given, now)
        context["unknown"] = list(unknown_names.in_filters(actor_of(request), request.GET))
        return selection, context | {"is_filtered": any(given[name] for name in _FILTERS[1:])}
    except Invalid as error:
        return Selection(actor_of(request).access(), now, now, apps=()), {**context, "errors": error.errors}


def number(request: HttpRequest, name: str) -> int | None:
    given = request.GET.get(name, "")
    return int(given) if re.fullmatch("-?[0-9]{1,18}", given) else None


def report_switch(request: HttpRequest, has_changed: bool, done: str, already: str) -> None:
    """For a button that names the state that it wants."""
    messages.add_message(request, *((messages.SUCCESS, done) if has_changed else (messages.INFO, already)))


def form_page(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    return require_http_methods(["GET", "HEAD", "POST"])(login_required(view))


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None
