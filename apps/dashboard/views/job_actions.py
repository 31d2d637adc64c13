"""The buttons of a job's page."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_of
from apps.dashboard.confirmation import require_seen
from apps.dashboard.views import bulk
from apps.dashboard.views.common import report_switch, showing_refusals
from apps.jobs.models import Job
from apps.jobs.queries import detail
from apps.jobs.queries.pauses import held_by_pauses
from apps.jobs.queries.versions import newer_versions
from apps.jobs.services import operations, retries

MOST_DEPENDANTS = 1000  # that are counted
# Each with what to say if it has changed something, and if not.
_ACTIONS = {
    "cancel": (operations.cancel, "Cancelled job {}.", "Job {} was cancelled already."),
    "run-now": (operations.run_now, "Ended the wait of job {}.", "Job {} had no timed wait to end."),
    "use-latest": (
        operations.use_latest,
        "Moved job {} to the latest version.",
        "Job {} had the latest version already.",
    ),
}


@require_POST
@login_required
def act(request: HttpRequest, job_id: str, action: str) -> HttpResponse:
    actor = actor_of(request)
    job = detail.find_job(int(job_id), actor.access())
    with showing_refusals(request):
        _require_as_shown(request, actor, job, action)
        if action == "rescale":
            _rescale(request, actor, job)
        elif action == "retry":
            options = {name: name in request.POST for name in ("latest", "dependants")}
            of_dependants = retries.retry(actor, job, options)
            messages.success(request, f"Retried job {job.pk}{' with the latest version' * options['latest']}.")
            if of_dependants:
                bulk.report(request, of_dependants)
        else:
            operation, done, already = _ACTIONS[action]
            report_switch(request, operation(actor, job), done.format(job.pk), already.format(job.pk))
        if action in ("retry", "run-now") and (held := held_by_pauses(Job.objects.filter(id=job.pk))):
            messages.warning(request, f"It is still held by the paused queue {min(held)}.")
    return redirect("job", job_id)


def _require_as_shown(request: HttpRequest, actor: Actor, job: Job, action: str) -> None:
    """The fields are those of `jobs/seen.html`."""
    require_seen(request, job.round, f"job {job.pk} has been retried")
    if action == "use-latest" or "latest" in request.POST:
        newer = "".join(f"{each.latest.pk}," for each in newer_versions(job, actor.access(Role.SUBMITTER)))
        if newer:  # or else there is nothing to move to
            require_seen(request, newer, "its app has got a newer version", "seen_versions")
    if "dependants" in request.POST:
        count = detail.count_failed_dependants(job, actor.access(), MOST_DEPENDANTS + 1)
        require_seen(request, count, "the number of dependants that failed has changed", "seen_dependants")


def _rescale(request: HttpRequest, actor: Actor, job: Job) -> None:
    require_seen(request, job.size, f"job {job.pk} has been rescaled to {job.size:,}", "seen_size")
    operations.change(actor, job, {"service": {"replicas": request.POST.get("replicas", "")}})
    size = Job.objects.values_list("size", flat=True).get(id=job.pk)
    report_switch(request, size != job.size, f"Rescaled from {job.size:,} to {size:,}.", f"It had {size:,} already.")
