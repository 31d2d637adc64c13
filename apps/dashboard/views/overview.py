from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.dashboard.chart import WINDOWS, chart
from apps.failures.queries.causes import summaries
from apps.failures.queries.selection import Selection
from apps.jobs.models import State
from apps.jobs.queries import counts
from apps.monitoring.queries.attention import concerns


@require_safe
@login_required
def overview(request: HttpRequest) -> HttpResponse:
    now, actor = timezone.now(), actor_of(request)
    totals = counts.totals(access := actor.access())
    window = given if (given := request.GET.get("window", "")) in WINDOWS else "1h"
    by_state = counts.by_state(totals)
    context = {
        "section": "overview",
        "concerns": concerns(actor, totals, now),
        "states": [(state, by_state[state]) for state in State.values],
        "has_jobs": bool(totals),
        "window": window,
        "windows": WINDOWS,
        "chart": chart(access, window, now),
        "summaries": summaries(Selection(access, now - WINDOWS[window][0], now), most=5),
    }
    return render(request, "overview.html", context)
