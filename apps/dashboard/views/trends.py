"""The page of one queue, and of one app."""

from datetime import timedelta
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.catalog.models import AD_HOC, App
from apps.catalog.permissions import may_use, visible_apps
from apps.common.lookups import find
from apps.configuration.services import policies
from apps.dashboard.charts import figures
from apps.dashboard.views.queues import standing
from apps.failures.queries.causes import summaries
from apps.failures.queries.selection import Selection
from apps.jobs.queries import backlog
from apps.jobs.queries.cluster import load_cluster
from apps.queues.models import Queue
from apps.queues.queries import add_inherited, visible_queues
from apps.trends.queries.changes import changes
from apps.trends.queries.demo import demo_until
from apps.trends.queries.depth import depth
from apps.trends.queries.series import parts, trend
from apps.trends.serializers import read_period
from apps.trends.services import subject_of
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import FieldError, Invalid

_WINDOWS = ("1h", "24h", "7d", "30d")
_DEFAULT_WINDOW = "24h"
_MOST_PARTS = 12


@require_safe
@login_required
def queue_page(request: HttpRequest, name: str) -> HttpResponse:
    actor, now = actor_of(request), timezone.now()
    queue = find(visible_queues(actor), name=name)
    add_inherited([queue])
    above = [(level, level.rpartition(".")[2], actor.has(Role.VIEWER, level)) for level in names.lineage(name)[:-1]]
    context = {
        "section": "queues",
        "queue": queue,
        "above": above,
        "last_level": name.rpartition(".")[2],
        **standing(name, load_cluster(now).cluster, backlog.fronts(), now),
        "may_edit": actor.has(Role.OPERATOR, name),
    }
    return render(request, "queues/queue.html", context | _figures(request, queue))


@require_safe
@login_required
def app_page(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    app = find(visible_apps(actor).select_related("definition"), name=name)
    context = {
        "section": "apps",
        "app": app,
        "spec": None if name == AD_HOC else app.definition.parsed,  # which would be that of someone's job
        "may_edit": actor.has(Role.ADMIN),
        "may_submit": not app.archived and may_use(actor, app),
    }
    return render(request, "apps/app.html", context | _figures(request, app))


def _figures(request: HttpRequest, row: Queue | App) -> dict[str, Any]:
    subject, now = subject_of(actor_of(request), row), timezone.now()
    asked = {name: given for name in ("window", "since", "until") if (given := request.GET.get(name))}
    errors: tuple[FieldError, ...] = ()
    try:
        period = read_period(asked, now)
    except Invalid as error:
        period, asked, errors = read_period({}, now), {}, error.errors
    window = "" if asked.keys() - {"window"} else asked.get("window", _DEFAULT_WINDOW)
    found, at_present, marked = trend(subject, period), depth(), changes(subject.access, period, subject)
    waiting, running = (sum(count for place, count in each.items() if subject.includes(place)) for each in at_present)
    whose: dict[str, Any] = {"queue": subject.name} if subject.kind == "queue" else {"apps": (subject.name,)}
    listed = parts(subject, period, at_present)
    return {
        "kind": subject.kind,
        "name": subject.name,
        "scope": subject.scope,
        "policy": policies.read(actor_of(request), subject.scope),
        "errors": errors,
        "windows": _WINDOWS,
        "is_custom": window not in _WINDOWS,
        # The other pages take no end, so a link to them covers the time from this page's start until now.
        "window": window or f"{max(1, (now - period.start) // timedelta(minutes=1))}m",
        "period": period,
        "total": found.total,
        "attempts": sum(found.total.ended),
        "waiting": waiting,
        "running": running,
        "charts": figures.of_trend(found, period.step),
        "timeline": figures.timeline(period, marked, demo_until(subject.access)),
        "changes": marked,
        "parts": listed[:_MOST_PARTS],
        "more_parts": len(listed[_MOST_PARTS:]),
        "summaries": summaries(Selection(subject.access, now - period.window.length, now, **whose), most=5),
    }
