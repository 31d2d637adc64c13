import re

from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.dashboard.search import apply_search
from apps.jobs.filters import filter_jobs
from apps.jobs.models import Job, State
from apps.jobs.reasons import Explainer
from controlplane.core.faults import Invalid

_PAGE = 50
_COUNT_UP_TO = 1000


@require_safe
@login_required
def job_list(request: HttpRequest) -> HttpResponse:
    now = timezone.now()
    filters = request.GET.copy()
    states, before = filters.pop("state", []), filters.pop("before", [""])[-1]
    searched = apply_search(Job.objects.all(), filters.pop("q", [""])[-1], filters)
    faults = []
    try:
        in_any_state = matching = filter_jobs(searched, filters, now)
        filters.clear()
        filters.setlist("state", states)
        matching = filter_jobs(in_any_state, filters, now)
    except Invalid as error:
        faults, in_any_state, matching = list(error.faults), Job.objects.none(), Job.objects.none()
    if re.fullmatch("[0-9]{1,18}", before):
        matching = matching.filter(id__lt=int(before))

    jobs = list(matching.defer("params", "policy", "requires").order_by("-id")[: _PAGE + 1])
    statuses = Explainer(now).statuses(jobs[:_PAGE])
    context = {
        "section": "jobs",
        "rows": [(job, statuses[job.pk]) for job in jobs[:_PAGE]],
        "older": jobs[_PAGE - 1].pk if len(jobs) > _PAGE else None,
        "tabs": [(state, _count(in_any_state.filter(state=state))) for state in State.values],
        "faults": faults,
        "has_jobs": bool(jobs) or Job.objects.exists(),
    }
    return render(request, "jobs/list.html", context)


def _count(jobs: QuerySet[Job]) -> str:
    """Bounded, so that the page costs the same with a million jobs."""
    count = jobs.values("id")[: _COUNT_UP_TO + 1].count()
    return f"{_COUNT_UP_TO:,}+" if count > _COUNT_UP_TO else f"{count:,}"
