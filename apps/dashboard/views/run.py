"""The page of one run of a workflow."""

from collections import Counter

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.dashboard.confirmation import require_seen
from apps.dashboard.views.common import number, report_switch, showing_refusals
from apps.dashboard.workflows import steps
from apps.dashboard.workflows.graph import graph_of
from apps.jobs.models import State
from apps.workflows.models import Run, Step
from apps.workflows.queries import previews, reasons
from apps.workflows.queries.changes import changes_since, latest_versions
from apps.workflows.queries.runs import has_role_on, visible_runs, visible_workflows
from apps.workflows.services import runs

_STATES = (*State.values, Step.State.SKIPPED.value)
_STEPS_FOR_A_SECOND = 250  # a larger run is refreshed less often
_SLOW_REFRESH = 5


@require_safe
@login_required
def run_page(request: HttpRequest, run_id: str) -> HttpResponse:
    actor, now = actor_of(request), timezone.now()
    run = find(visible_runs(actor).select_related("owner"), id=int(run_id))
    if not (statuses := reasons.step_statuses(run, now)):
        raise Http404(f"Retention has just deleted run {run.pk}.")
    workflow = visible_workflows(actor).defer("steps").filter(name=run.workflow).first()
    failed = steps.first_unsuccessful(statuses)
    chosen = next((each for each in statuses if each.step.name == request.GET.get("step")), None)
    centre = chosen or failed or next((each for each in statuses if each.step.state == Step.State.RUNNING), statuses[0])
    state, counts = request.GET.get("state", ""), Counter(each.state for each in statuses)
    listed = [each for each in statuses if each.state == state] if state in _STATES else statuses
    page = steps.page_of(listed, number(request, "from"))
    rows = steps.rows_of([*page.items, centre])
    may_steer = has_role_on(actor, runs.role_to_cancel_or_retry(actor, run), run)
    is_stopping = run.is_finished and any(each.job and each.job.is_stopping for each in statuses)
    changes = changes_since(run, workflow) if run.can_be_retried else None
    context = {
        "section": "workflows",
        "run": run,
        "workflow": workflow,
        "reason": reasons.reason_of(run, statuses),
        "failed": failed if failed and failed.step.state == Step.State.FAILED else None,
        "error_output": failed and failed.job and previews.of_error_output(failed.job, now),
        "is_stopping": is_stopping,
        "changes": changes if changes and any(changes) else None,
        "versions": latest_versions(run, workflow) if changes and any(changes) else "",
        "graph": graph_of(list(map(steps.box_of_step, statuses)), centre.step.name),
        "centre": rows.pop(),
        "chosen": chosen and chosen.step.name,
        "tabs": [(name, counts[name]) for name in _STATES if counts[name] or name == state],
        "page": page,
        "rows": rows,
        "may_retry": may_steer and run.can_be_retried,
        "may_cancel": may_steer and not run.is_finished,
        "may_start": workflow and has_role_on(actor, Role.SUBMITTER, workflow),
        "refresh": _seconds_between_refreshes(run, is_stopping),
    }
    return render(request, "workflows/run.html", context)


def _seconds_between_refreshes(run: Run, is_stopping: bool) -> int | None:
    if not run.is_finished or is_stopping:
        return 1 + run.size // _STEPS_FOR_A_SECOND
    # Someone may fix an app or retry a job meanwhile.
    return _SLOW_REFRESH if run.can_be_retried else None


@require_POST
@login_required
def act(request: HttpRequest, run_id: str, action: str) -> HttpResponse:
    actor = actor_of(request)
    run = find(visible_runs(actor), id=int(run_id))
    with showing_refusals(request):
        require_seen(request, run.retries, f"run {run.pk} has been retried")
        if action == "cancel":
            runs.cancel(actor, run)
            was_going = run.state != Run.State.CANCELLED
            report_switch(request, was_going, f"Cancelled run {run.pk}.", f"Run {run.pk} was cancelled already.")
        else:
            if latest := "latest" in request.POST:
                workflow = visible_workflows(actor).defer("steps").filter(name=run.workflow).first()
                change = "the workflow or one of its apps has changed"
                require_seen(request, latest_versions(run, workflow), change, "seen_versions")
            runs.retry(actor, run, {"latest": latest})
            messages.success(request, f"Retried run {run.pk}{' with the latest version' * latest}.")
    return redirect("run", run_id)
