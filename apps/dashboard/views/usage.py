from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.monitoring.queries import unknown_names
from apps.usage import services
from apps.usage.queries import DIMENSIONS, Amounts, total, usage_by
from apps.usage.serializers import DEFAULT_DAYS, read_query
from controlplane.core.parsing.errors import Invalid

_WINDOWS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "365 days"}
_MOST_LISTED = 25


def _query(request: HttpRequest) -> dict[str, str]:
    """The form always sends a window, which a start overrules."""
    given = {name: request.GET.get(name, "") for name in ("by", "window", "since", "until", *DIMENSIONS)}
    return given | ({"window": ""} if given["since"] else {})


@require_safe
@login_required
def usage(request: HttpRequest) -> HttpResponse:
    now, window = timezone.now(), request.GET.get("window") or f"{DEFAULT_DAYS}d"
    context: dict[str, object] = {
        "section": "usage",
        "windows": _WINDOWS | {window: _WINDOWS.get(window, window)},
        "window": window,
    }
    try:
        _, scope = read_query(actor_of(request), _query(request), now)
    except Invalid as error:
        return render(request, "usage.html", {**context, "errors": error.errors})
    found = usage_by(DIMENSIONS, scope, now)
    tables = [_table(name, found) for name in DIMENSIONS if found]
    # A deleted user's or queue's time stays on record.
    context["unknown"] = [] if found else list(unknown_names.in_filters(actor_of(request), request.GET))
    return render(request, "usage.html", {**context, "scope": scope, "total": total(found.values()), "tables": tables})


def _table(dimension: str, found: dict[tuple[str, ...], Amounts]) -> dict[str, object]:
    parts: dict[str, list[Amounts]] = {}
    for key, amounts in found.items():
        parts.setdefault(key[DIMENSIONS.index(dimension)], []).append(amounts)
    rows = sorted(((name, total(own)) for name, own in parts.items()), key=lambda row: -row[1].run_seconds)
    return {"dimension": dimension, "rows": rows[:_MOST_LISTED], "left_out": len(rows[_MOST_LISTED:])}


@require_safe
@login_required
def export(request: HttpRequest) -> HttpResponse:
    try:
        return services.download(actor_of(request), _query(request))
    except Invalid as error:
        return HttpResponse(str(error), "text/plain; charset=utf-8", status=400)
