"""What several pages' views share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.http import HttpRequest
from django.utils import timezone

from apps.accounts.actors import actor_of
from apps.failures.selection import Selection
from controlplane.core.faults import Conflict, Invalid

_FILTERS = ("window", "queue", "app", "worker")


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
        return Selection(now, now, apps=()), {**context, "faults": error.faults}
