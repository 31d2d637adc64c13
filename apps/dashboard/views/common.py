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
from apps.jobs.models import BulkAction
from controlplane.core.parsing.errors import Conflict, Invalid
from controlplane.core.parsing.units import format_count

PAGE = 50
_DONE = {"cancel": "Cancelled", "retry": "Retried", "run-now": "Hurried", "use-latest": "Moved"}
_FILTERS = ("window", "queue", "app", "version", "worker")


@contextmanager
def showing_refusals(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except (Conflict, Invalid) as error:
        messages.error(request, str(error))


def selected(request: HttpRequest) -> tuple[Selection, dict[str, Any]]:
    """The part of the history that the URL names, and what the filter form needs. A bad filter matches nothing."""
    now, context = timezone.now(), {"windows": {"1h": "1 hour", "24h": "24 hours", "7d": "7 days"}}
    try:
        return Selection.read(actor_of(request), {name: request.GET.get(name, "") for name in _FILTERS}, now), context
    except Invalid as error:
        return Selection(actor_of(request).access(), now, now, apps=()), {**context, "errors": error.errors}


def number(request: HttpRequest, name: str) -> int | None:
    given = request.GET.get(name, "")
    return int(given) if re.fullmatch("-?[0-9]{1,18}", given) else None


def report_action(request: HttpRequest, action: BulkAction) -> None:
    noun = "job" if action.dependants is None else "dependant"
    if not action.matched:
        messages.warning(request, "No job matches that you may act on.")
    elif action.finished_at:
        skipped = f" Skipped {action.skipped:,}: {action.first_refusal}" if action.skipped else ""
        level = messages.SUCCESS if action.done else messages.WARNING
        messages.add_message(request, level, f"{_DONE[action.action]} {format_count(action.done, noun)}.{skipped}")
    else:
        messages.info(
            request, f"Working through {format_count(action.matched, noun)}. The job list shows how far it is."
        )


def report_switch(request: HttpRequest, has_changed: bool, done: str, already: str) -> None:
    """For a button that names the state that it wants."""
    messages.add_message(request, *((messages.SUCCESS, done) if has_changed else (messages.INFO, already)))


def form_page(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    return require_http_methods(["GET", "HEAD", "POST"])(login_required(view))


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None
