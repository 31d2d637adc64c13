from datetime import timedelta

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.common.slots import Window
from apps.dashboard.forms.cluster import read_drain
from apps.dashboard.views.common import report_switch, showing_refusals
from apps.history import queries
from apps.jobs.models import Attempt
from apps.monitoring.queries.workers import as_seen, quarantines_as_seen, visible_workers
from apps.workers import services
from apps.workers.models import Quarantine, Worker

_LOOKS = {"online": "succeeded", "draining": "backoff", "lost": "failed", "offline": "cancelled"}
_PAST = 10


@require_safe
@login_required
def worker_list(request: HttpRequest) -> HttpResponse:
    now, access = timezone.now(), actor_of(request).access()
    workers = as_seen(visible_workers(access), access)
    workers.sort(key=lambda worker: (worker.presence != Worker.Presence.ONLINE, worker.name))
    # These count every team's attempts.
    ended = queries.by_worker(Window(timedelta(hours=1), now)) if access.is_everything else {}
    past = Quarantine.objects.exclude(ended_at=None).filter(access.rows(app=None), worker__in=workers)
    quarantines = [row for worker in workers for row in worker.active_quarantines]
    evidence = Attempt.objects.filter(id__in=[attempt["id"] for row in quarantines for attempt in row.attempts[-5:]])
    context = {
        "evidence": evidence.only("job", "task_index", "number").in_bulk(),  # less what retention has deleted
        "fleet": queries.total(ended.values()),
        "section": "workers",
        "rows": [
            (w, _LOOKS[w.state], w.why_unavailable(now) if w.state == Worker.Presence.ONLINE else "", ended.get(w.name))
            for w in workers
        ],
        "quarantines": quarantines,
        "past": quarantines_as_seen(past.select_related("worker").order_by("-id")[:_PAST], access),
        "shows_failures": access.is_everything,
        "may_act": actor_of(request).has(Role.OPERATOR),
    }
    return render(request, "workers/list.html", context)


@require_POST
@login_required
def act(request: HttpRequest, name: str, action: str) -> HttpResponse:
    actor = actor_of(request)
    worker = find(visible_workers(actor.access()), name=name)
    with showing_refusals(request):
        if action == "unquarantine":
            was_held = services.unquarantine(actor, worker, {"app": request.POST.get("app", "")})
            report_switch(request, was_held, f"Released worker {name}.", f"That quarantine of {name} was over already.")
        elif action == "drain":
            services.drain(actor, worker, read_drain(request.POST))
        elif action == "remove":
            services.remove(actor, worker)
            messages.success(request, f"Removed worker {name}. Its attempts stay on record.")
        else:
            services.resume(actor, worker)
            report_switch(request, worker.drained, f"Resumed worker {name}.", f"Worker {name} was not drained.")
    return redirect("workers")
