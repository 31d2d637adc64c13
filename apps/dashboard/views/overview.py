from datetime import timedelta

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.common.slots import Window
from apps.dashboard.charts import figures
from apps.failures.queries.causes import summaries
from apps.failures.queries.selection import Selection
from apps.history.queries import by_slot
from apps.jobs.models import State
from apps.jobs.queries import counts
from apps.monitoring.queries.attention import concerns
from apps.trends.queries.changes import changes
from apps.trends.queries.demo import demo_until
from apps.trends.queries.selection import Period

WINDOWS = {"1h": timedelta(hours=1), "24h": timedelta(days=1), "7d": timedelta(days=7)}


@require_safe
@login_required
def overview(request: HttpRequest) -> HttpResponse:
    now, actor = timezone.now(), actor_of(request)
    totals = counts.totals(access := actor.access())
    window = given if (given := request.GET.get("window", "")) in WINDOWS else "1h"
    by_state = counts.by_state(totals)
    period = Period(Window(WINDOWS[window], now))
    ended, marked = by_slot(access, WINDOWS[window], period.step, now), changes(access, period)
    context = {
        "section": "overview",
        "concerns": concerns(actor, totals, now),
        "states": [(state, by_state[state]) for state in State.values],
        "has_jobs": bool(totals),
        "window": window,
        "windows": WINDOWS,
        "chart": figures.attempts("Attempts", list(ended.values()), period.step),
        "timeline": figures.timeline(period, marked, demo_until(access)),
        "changes": marked,
        "summaries": summaries(Selection(access, now - WINDOWS[window], now), most=5),
    }
    return render(request, "overview.html", context)
