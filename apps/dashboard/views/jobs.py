from datetime import datetime, timedelta

from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_of
from apps.dashboard.views.common import PAGE, number
from apps.jobs.models import WAITING, Attempt, BulkAction, Job, State
from apps.jobs.queries import calls, counts
from apps.jobs.queries.bulk_summary import summary_of
from apps.jobs.queries.reasons import Explainer
from apps.jobs.queries.search import find_jobs, reads_every_job
from apps.jobs.queries.versions import outdated
from apps.jobs.services import bulk_actions
from apps.jobs.services.operations import visible_jobs
from apps.monitoring.queries import unknown_names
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
    filters, of_state = request.GET.copy(), QueryDict(mutable=True)
    filters.pop("before", None)
    of_state.setlist("state", filters.pop("state", []))
    is_unfiltered = not any(value.strip() for _, values in filters.lists() for value in values)
    searched = visible = visible_jobs(actor)
    newest = before or counts.newest_id(actor.access()) + 1
    # A word costs a look at every job, so a page looks at only so many, and offers to go further back.
    floor = _search_floor(actor, visible, newest) if (is_by_word := reads_every_job(filters)) else 0
    if is_by_word:
        searched = searched.filter(id__gte=floor, id__lt=newest)
    elif not before:
        searched = searched.filter(id__lt=newest)
    errors = []
    try:
        in_any_state = find_jobs(searched, filters, now)
        matching = find_jobs(in_any_state, of_state, now)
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
        "unknown": [] if errors else unknown_names.in_job_query(actor, filters, bool(jobs)),
        "reputs": _reputs(jobs[:PAGE]),
        "shown_at": now.isoformat(),
        "has_jobs": bool(totals),
        "verbs": _verbs(actor, [job for job in jobs if job.pk in behind]),
        "actions": _recent_actions(request, now),
    }
    return render(request, "jobs/list.html", context)


def _reputs(jobs: list[Job]) -> dict[int, str]:
    """The other queue that each was last re-put to."""
    tried = {job.pk: job.queue for job in jobs if not job.behaviour.has_many_tasks}
    moves = Attempt.objects.filter(job__in=tried, reput_to__gt="").order_by("id").values_list("job", "reput_to")
    return {job: queue for job, queue in moves if queue != tried[job]}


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


def _recent_actions(request: HttpRequest, now: datetime) -> list[tuple[BulkAction, str]]:
    latest = bulk_actions.visible_actions(actor_of(request)).select_related("user").order_by("-id")[:5]
    lately = now - timedelta(seconds=30)
    shown = [a for a in latest if not a.finished_at or (a.finished_at > lately and a.finished_at != a.created_at)]
    return [(action, summary_of(action)) for action in shown]
