from datetime import datetime, timedelta
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_of
from apps.dashboard.views.common import PAGE, number, report_action, showing_refusals
from apps.jobs.models import WAITING, BulkAction, Job, State
from apps.jobs.queries import calls, counts
from apps.jobs.queries.filters import filter_jobs
from apps.jobs.queries.reasons import Explainer
from apps.jobs.queries.search import apply_search, has_words
from apps.jobs.queries.versions import outdated
from apps.jobs.services import bulk_actions
from apps.jobs.services.operations import visible_jobs
from controlplane.core.parsing.errors import Invalid

_COUNT_UP_TO = 1000
_SEARCHED_FOR_WORDS = 20_000
_VERBS = {
    "cancel": "Cancel",
    "retry-latest": "Retry with the latest version",
    "retry": "Retry",
    "run-now": "Run now",
    "use-latest": "Move to the latest version",
}


@require_safe
@login_required
def job_list(request: HttpRequest) -> HttpResponse:
    now, actor, before = timezone.now(), actor_of(request), number(request, "before")
    filters = request.GET.copy()
    filters.pop("before", None)
    states, text = filters.pop("state", []), filters.pop("q", [""])[-1]
    searched = apply_search(visible := visible_jobs(actor), text, filters)
    is_unfiltered = not (filters or text.strip())
    newest = before or counts.newest_id(actor.access()) + 1
    # A word costs a look at every name, so a page looks at only so many, and offers to go further back.
    floor = _search_floor(actor, visible, newest) if (is_by_name := has_words(text)) else 0
    if is_by_name:
        searched = searched.filter(id__gte=floor, id__lt=newest)
    elif not before:
        searched = searched.filter(id__lt=newest)
    errors = []
    try:
        in_any_state = filter_jobs(searched, filters, now)
        filters.clear()
        filters.setlist("state", states)
        matching = filter_jobs(in_any_state, filters, now)
    except Invalid as error:
        errors, in_any_state, matching = list(error.errors), Job.objects.none(), Job.objects.none()

    jobs = list(matching.filter(id__lt=newest).defer("params", "policy", "requires").order_by("-id")[: PAGE + 1])
    statuses = Explainer(now, access=actor.access()).statuses(jobs[:PAGE])
    totals = counts.by_state(counts.totals(actor.access()))
    behind = set(outdated(Job.objects.filter(id__in=[job.pk for job in jobs[:PAGE]])).values_list("id", flat=True))
    context = {
        "section": "jobs",
        "outdated": behind,
        "rows": [(job, statuses[job.pk]) for job in jobs[:PAGE]],
        "older": jobs[PAGE - 1].pk if len(jobs) > PAGE else floor or None,
        "arguments": calls.arguments_of(jobs[:PAGE]),
        "floor": floor,
        "tabs": [(state, f"{totals[state]:,}") for state in State.values] if is_unfiltered else _tabs(in_any_state),
        "errors": errors,
        "has_jobs": bool(totals),
        "verbs": _verbs(actor, [job for job in jobs if job.pk in behind]),
        "actions": _recent_actions(request, now),
    }
    return render(request, "jobs/list.html", context)


def _search_floor(actor: Actor, visible: QuerySet[Job], newest: int) -> int:
    """Other teams' jobs must not use up a member's search."""
    if actor.access().is_everything:
        return max(0, newest - _SEARCHED_FOR_WORDS)
    earlier = visible.filter(id__lt=newest).order_by("-id").values_list("id", flat=True)
    return next(iter(earlier[_SEARCHED_FOR_WORDS - 1 : _SEARCHED_FOR_WORDS]), 0)


def _verbs(actor: Actor, behind: list[Job]) -> list[tuple[str, str]]:
    """Those about versions only if a job on the page could use them."""
    offered = {
        "retry-latest": any(job.can_be_retried for job in behind),
        "use-latest": any(job.state in WAITING for job in behind),
        "run-now": actor.has_anywhere(Role.OPERATOR),
    }
    return [verb for verb in _VERBS.items() if offered.get(verb[0], True) and actor.has_anywhere(Role.SUBMITTER)]


def _tabs(jobs: QuerySet[Job]) -> list[tuple[str, str]]:
    """Of the newest matches only, so that the page costs the same with a million jobs."""
    states = list(jobs.order_by("-id").values_list("state", flat=True)[: _COUNT_UP_TO + 1])
    more = "+" if len(states) > _COUNT_UP_TO else ""
    return [(state, f"{states[:_COUNT_UP_TO].count(state):,}{more}") for state in State.values]


def _recent_actions(request: HttpRequest, now: datetime) -> list[BulkAction]:
    latest = bulk_actions.visible_actions(actor_of(request)).select_related("user").order_by("-id")[:5]
    lately = now - timedelta(seconds=30)
    return [a for a in latest if not a.finished_at or (a.finished_at > lately and a.finished_at != a.created_at)]


@require_POST
@login_required
def act(request: HttpRequest) -> HttpResponse:
    """On the rows that are ticked or, after a second look at their number, on all that match."""
    actor, verb, back = (
        actor_of(request),
        request.POST.get("action", ""),
        f"{reverse('jobs')}?{request.GET.urlencode()}",
    )
    wanted = {"action": "retry", "latest": True} if verb == "retry-latest" else {"action": verb}
    with showing_refusals(request):
        if request.POST.get("scope") != "matching":
            if ticked := request.POST.getlist("job"):
                report_action(request, bulk_actions.start(actor, wanted | {"filter": {"id": ticked}}))
            else:
                messages.warning(request, "Tick some jobs first, or choose all that match.")
        elif "confirmed" in request.POST:
            report_action(request, bulk_actions.start(actor, wanted | {"filter": _as_filter(request.GET)}))
        else:
            count = bulk_actions.matching(actor, verb, _as_filter(request.GET), timezone.now()).count()
            context = {"section": "jobs", "verb": verb, "label": _VERBS.get(verb), "count": count, "back": back}
            return render(request, "jobs/confirm.html", context | {"filter": _as_filter(request.GET)})
    return redirect(back)


def _as_filter(query: QueryDict) -> dict[str, Any]:
    return {name: values for name, values in query.lists() if name != "before" and any(map(str.strip, values))}
