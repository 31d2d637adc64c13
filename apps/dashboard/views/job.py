import json
import re
import shlex
from datetime import datetime
from typing import Any

import msgspec
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import Access, Actor, actor_of
from apps.catalog.permissions import may_use
from apps.common.lookups import find
from apps.dashboard.grid import grid
from apps.dashboard.log_panes import log_of
from apps.dashboard.timeline import Timeline, ranks_timeline, timeline
from apps.dashboard.views.common import number
from apps.dashboard.views.job_actions import MOST_DEPENDANTS
from apps.jobs.models import WAITING, Attempt, Job, State, Task
from apps.jobs.queries import calls, detail, failed_tasks, resubmission, tasks
from apps.jobs.queries.budgets import gauges
from apps.jobs.queries.error_lines import error_lines
from apps.jobs.queries.reasons import Explainer, Status
from apps.jobs.queries.served import add_served
from apps.jobs.queries.versions import newer_versions
from apps.jobs.queries.warnings import warnings_of
from apps.jobs.services import operations
from apps.policies.queries import PolicyResolver
from controlplane.core.commands import template
from controlplane.core.commands.functions import format_call
from controlplane.core.commands.parameters import for_placeholders
from controlplane.core.parsing.units import format_duration
from controlplane.core.scheduling.lanes import DRIVER
from controlplane.core.scheduling.needs import Needs
from controlplane.core.scheduling.waiting import format_needs

_MOST_ATTEMPTS = 100
_MOST_EVENTS = 200
_LATEST_OF_MANY = 12
_MOST_RANKS = 32
_KEPT_BY_SEARCH = ("stream", "state", "from", "failed_from")
_RESULT_CHARACTERS = 10_000
_SKIPPABLE = ("retry_backoff", "launch_delay", "not_before")


@require_safe
@login_required
def job_page(request: HttpRequest, job_id: str) -> HttpResponse:
    now, actor = timezone.now(), actor_of(request)
    access = actor.access()
    job = find(Job.objects.filter(access.rows()).select_related("app", "definition", "owner"), id=int(job_id))
    status = Explainer(now, access=access).statuses([job])[job.pk]
    task = _chosen_task(job, number(request, "task"))
    add_served(attempts := _attempts(job, task))
    failed_count = job.count(State.FAILED) if job.behaviour.has_many_tasks else 0
    failed = failed_tasks.page(job, max(0, number(request, "failed_from") or 0)) if failed_count else None
    fatal = [row.attempt for row in failed.rows if row.attempt] if failed and not task else []
    shown = _being_read(request, job) or _shown_attempt(job, task, attempts, fatal, number(request, "attempt"))
    log = log_of(shown, request.GET, now) if shown else None
    resolver = PolicyResolver()
    policy = resolver.for_job(job)
    # Whoever could move the job is offered only the versions that they may run.
    of_apps = actor.access(Role.SUBMITTER) if actor.has(Role.SUBMITTER, job.queue) else access
    newer = newer_versions(job, of_apps) if job.can_be_retried or not job.is_finished else []
    context = _what_runs(job, task, access) | {
        "section": "jobs",
        "job": job,
        "status": status,
        "actions": _actions(actor, job, status, bool(newer)),
        "newer": newer,
        "dependants": detail.count_failed_dependants(job, access, MOST_DEPENDANTS + 1),
        "most_dependants": MOST_DEPENDANTS,
        "may_run_again": resubmission.is_possible(job) and may_use(actor, job.app),
        "may_rescale": job.behaviour.is_scalable and not job.is_finished and actor.has(Role.OPERATOR, job.queue),
        "grid": job.behaviour.has_many_tasks and grid(job, request.GET.get("state", ""), number(request, "from") or 0),
        "task": task,
        "noun": job.behaviour.task_noun,
        "attempts": attempts,
        "timeline": timeline(task, attempts[::-1], now) if task else _ranks(job, now),
        "ranks_shown": _MOST_RANKS if job.behaviour.runs_together and job.size > _MOST_RANKS else None,
        "shown": shown,
        "shown_title": shown and shown.title(job).removeprefix("Attempt"),
        "raised": shown and shown.raised,
        "result": task and task.result is not None and _start_of(task.result),
        # An array's own count is drawn with its tasks already.
        "progress": job.state != State.SUCCEEDED
        and status.progress != job.behaviour.progress(job, None)
        and status.progress,
        "log": log,
        "kept_by_search": [(name, request.GET[name]) for name in _KEPT_BY_SEARCH if name in request.GET],
        "later_attempt": task and shown and shown.number < task.attempt_count and task.attempt_count,
        "failed_count": failed_count,
        "failed": failed,
        "error_lines": error_lines(attempts[:_LATEST_OF_MANY]),
        "shows_versions": any(each.version != job.version for each in attempts if not each.is_driver),
        "events": list(
            job.events.order_by("-id")[: _MOST_EVENTS if not job.behaviour.has_many_tasks else _LATEST_OF_MANY]
        ),
        "dependencies": job.dependencies.order_by("id"),
        "policy_in_words": job.behaviour.describe_policy(job, policy),
        "gauges": gauges(job, policy, now),
        "window": policy["limits.window"] and format_duration(policy["limits.window"]),
        "warnings": warnings_of(job, resolver),
        "is_live": not job.is_over or job.is_unsettled or (log and log.is_arriving),
    }
    return render(request, "jobs/job.html", context)


@require_safe
@login_required
def result(request: HttpRequest, job_id: str) -> HttpResponse:
    job = detail.find_job(int(job_id), actor_of(request).access())
    task = find(job.tasks.all(), index=number(request, "task") or 0)
    headers = {"Content-Disposition": f'attachment; filename="job-{job_id}-task-{task.index}-result.json"'}
    return JsonResponse(task.result, safe=False, headers=headers, json_dumps_params={"ensure_ascii": False})


def _start_of(value: object) -> dict[str, Any]:
    """As indented JSON, of which no more is written than the page shows."""
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(value):
        if len(text := text + piece) > _RESULT_CHARACTERS:
            break
    return {"text": text[:_RESULT_CHARACTERS], "is_cut": len(text) > _RESULT_CHARACTERS}


def _ranks(job: Job, now: datetime) -> Timeline | None:
    if not job.behaviour.runs_together:
        return None
    latest = job.attempts.filter(task_index__lt=_MOST_RANKS).defer("terms", "spent").order_by("-id")
    return ranks_timeline(job, list(latest[: 20 * _MOST_RANKS]), now)


def _chosen_task(job: Job, index: int | None) -> Task | None:
    if index == DRIVER or (index is not None and job.size <= index < job.made):
        return job.tasks.filter(index=index).first()
    if index is None and job.behaviour.has_many_tasks:
        return None
    return next(iter(tasks.window(job, index or 0, 1)), None)


def _attempts(job: Job, task: Task | None) -> list[Attempt]:
    if task is None:
        return list(job.attempts.order_by("-id")[:_LATEST_OF_MANY])
    return list(task.attempts.order_by("-number")[:_MOST_ATTEMPTS]) if task.pk else []


def _being_read(request: HttpRequest, job: Job) -> Attempt | None:
    """A refresh names the attempt whose log its reader has scrolled up in."""
    given = request.headers.get("X-Shown-Attempt", "")
    return job.attempts.filter(id=int(given)).first() if re.fullmatch("[0-9]{1,18}", given) else None


def _shown_attempt(
    job: Job, task: Task | None, attempts: list[Attempt], fatal: list[Attempt], wanted: int | None
) -> Attempt | None:
    """The one that was asked for; else, of a job that failed, a late failure or a fatal one; else the latest."""
    if task and task.pk and wanted and (asked := task.attempts.filter(number=min(wanted, 2**31 - 1)).first()):
        return asked
    telling = [attempt for attempt in attempts + fatal if job.state == State.FAILED and attempt.is_failure]
    return next(iter(telling + attempts), None)


def _what_runs(job: Job, task: Task | None, access: Access) -> dict[str, Any]:
    of_driver = bool(task and task.is_driver)
    spec = (job.driver_definition if of_driver and job.driver_definition else job.definition).parsed
    params = task.params if task else job.params
    unknown = {name: f"<{name}>" for name in (*template.BUILT_IN, *spec.parameters)}
    needs = msgspec.convert(task.needs if task and task.pk else job.needs(), Needs)
    argv = template.render(spec.command, unknown | for_placeholders(spec.parameters, params))
    context = {"spec": spec, "params": params, "needs": format_needs(needs)}
    if call := calls.celery_calls([job]).get(job.pk):
        return context | {
            "command": call.format(spec.task),
            "celery": call,
            "relatives": calls.relatives(job, call, access),
        }
    if spec.task:
        return context | {"command": format_call(spec.task, params.get("kwargs", {}), params.get("args", ()))}
    return context | {"command": format_call(spec.function, params) if spec.function else shlex.join(argv)}


def _actions(actor: Actor, job: Job, status: Status, is_outdated: bool) -> list[tuple[str, str]]:
    """Only what this person may do, and what makes sense now."""
    may_end = actor.has(operations.role_to_cancel_or_retry(actor, job), job.queue)
    offered = {
        ("use-latest", "Move to the latest version"): may_end and is_outdated and job.state in WAITING,
        ("run-now", "Run now"): actor.has(Role.OPERATOR, job.queue) and status.reason.code in _SKIPPABLE,
        ("retry", "Retry"): may_end and job.can_be_retried,
        ("cancel", "Cancel"): may_end and not job.is_finished,
    }
    return [action for action, is_offered in offered.items() if is_offered]
