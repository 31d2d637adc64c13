"""The links and buttons of one cause of failure. Each keeps to the filters of the page that it was on."""

from collections.abc import Callable
from functools import wraps

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.dashboard.views import bulk
from apps.dashboard.views.common import selected
from apps.failures.models import Cause
from apps.failures.queries.causes import visible_causes
from apps.failures.queries.selection import Selection
from apps.failures.services import jobs_filter


def _of_cause(view: Callable[[HttpRequest, Cause, Selection], HttpResponse]) -> Callable[..., HttpResponse]:
    @login_required
    @wraps(view)
    def with_cause(request: HttpRequest, cause_id: str) -> HttpResponse:
        cause = find(visible_causes(actor_of(request)), id=int(cause_id))
        selection, context = selected(request)
        # The list names what is wrong with a filter.
        return redirect(_back(request)) if "errors" in context else view(request, cause, selection)

    return with_cause


def _back(request: HttpRequest) -> str:
    return reverse("failures", query=request.GET)


@require_POST
@_of_cause
def retry(request: HttpRequest, cause: Cause, selection: Selection) -> HttpResponse:
    where = {"in queue": selection.queue, "on worker": selection.worker, "with version": selection.version}
    limits = "".join(f" {words} {value}" for words, value in where.items() if value)
    since = f"{selection.start:%Y-%m-%d %H:%M} UTC"
    about = f"This concerns the jobs that this cause ({cause}) has failed{limits} since {since}."
    verb = "retry-latest" if "latest" in request.POST else "retry"
    return bulk.ask_and_act(request, verb, jobs_filter(cause, selection), _back(request), "failures", about)


@require_safe
@_of_cause
def failed_jobs(request: HttpRequest, cause: Cause, selection: Selection) -> HttpResponse:
    return redirect(reverse("jobs", query=jobs_filter(cause, selection)))


@require_safe
@_of_cause
def latest(request: HttpRequest, cause: Cause, selection: Selection) -> HttpResponse:
    """Looked up on the click, so that the list costs no query for each cause."""
    attempts = cause.attempts.filter(selection.condition(job_queue_field="job__queue"), job__is_being_pruned=False)
    found = attempts.filter(decision__isnull=False).order_by("-id").values_list("job", "task_index", "number").first()
    if not found:
        messages.warning(request, f"Retention has deleted the jobs in which “{cause}” was seen, with their logs.")
        return redirect(_back(request))
    query, fragment = {"task": found[1], "attempt": found[2]}, "exception" if cause.exception else "output"
    return redirect(reverse("job", args=[found[0]], query=query, fragment=fragment))
