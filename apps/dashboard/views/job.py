import shlex
from datetime import datetime
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.actors import Actor, actor_of
from apps.accounts.models import Role
from apps.common.lookups import find
from apps.dashboard.terminal import readable
from apps.dashboard.timeline import timeline
from apps.jobs import logs, services
from apps.jobs.models import Attempt, Job, State
from apps.jobs.reasons import Explainer, Status
from apps.policies.book import PolicyBook
from controlplane.core import command
from controlplane.core.faults import Conflict
from controlplane.core.needs import needs_of
from controlplane.core.retry import in_words
from controlplane.core.waiting import say_needs
from controlplane.wire.messages import STREAMS

_MOST_ATTEMPTS = 100
_MOST_EVENTS = 200
_LOG_BYTES = 64 * 1024
_ACTIONS = {"cancel": services.cancel, "retry": services.retry, "run-now": services.run_now}
_SKIPPABLE = ("retry_backoff", "launch_delay", "not_before")


@require_safe
@login_required
def job_page(request: HttpRequest, job_id: str) -> HttpResponse:
    now = timezone.now()
    job = find(Job.objects.select_related("definition", "owner"), id=int(job_id))
    status = Explainer(now).statuses([job])[job.pk]
    attempts = list(job.attempts.order_by("-id")[:_MOST_ATTEMPTS])
    shown = next(
        (a for a in attempts if str(a.number) == request.GET.get("attempt")), attempts[0] if attempts else None
    )
    streams = [_log(shown, stream, now) for stream in STREAMS] if shown else []
    spec, book = job.definition.spec, PolicyBook()
    context = {
        "section": "jobs",
        "job": job,
        "status": status,
        "actions": _actions(actor_of(request), job, status),
        "attempts": attempts,
        "timeline": timeline(job, attempts[::-1], status.next_attempt_at, now),
        "shown": shown,
        "streams": streams,
        "events": job.events.order_by("-id")[:_MOST_EVENTS],
        "task": job.tasks.first(),
        "dependencies": job.dependencies.order_by("id"),
        "command": shlex.join(command.render(spec["command"], {n: f"<{n}>" for n in command.BUILT_IN} | job.params)),
        "needs": say_needs(needs_of(job.requires, spec["pass_env"])),
        "policy_in_words": in_words(book.for_job(job)),
        "warnings": book.warnings(job),
        "is_live": not job.is_finished or any(not stream["complete"] for stream in streams),
    }
    return render(request, "jobs/job.html", context)


def _log(attempt: Attempt, stream: str, now: datetime) -> dict[str, Any]:
    found = logs.excerpt(attempt, stream, now, tail=_LOG_BYTES)
    text = readable(b"".join(found))
    return {"name": stream, "text": text, "size": found.size, "is_cut": found.start > 0, "complete": found.complete}


def _actions(actor: Actor, job: Job, status: Status) -> list[tuple[str, str]]:
    """Only what this person may do, and what makes sense now."""
    may_end = actor.has(services.role_to_cancel_or_retry(actor, job))
    offered = {
        ("run-now", "Run now"): actor.has(Role.OPERATOR) and status.reason.code in _SKIPPABLE,
        ("retry", "Retry"): may_end and job.state in (State.FAILED, State.CANCELLED),
        ("cancel", "Cancel"): may_end and not job.is_finished,
    }
    return [action for action, is_offered in offered.items() if is_offered]


@require_POST
@login_required
def act(request: HttpRequest, job_id: str, action: str) -> HttpResponse:
    try:
        _ACTIONS[action](actor_of(request), find(Job.objects.all(), id=int(job_id)))
    except Conflict as error:
        messages.error(request, str(error))
    return redirect("job", job_id)
