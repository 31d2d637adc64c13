from datetime import datetime, timedelta
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.common.slots import Window
from apps.dashboard.confirmation import require_seen
from apps.dashboard.forms.cluster import QueueForm
from apps.dashboard.views.common import form_page, posted, report_switch, showing_refusals
from apps.dashboard.views.saving import save
from apps.history import queries
from apps.jobs.queries import backlog
from apps.jobs.queries.cluster import load_cluster
from apps.jobs.queries.demand import Load, queue_loads
from apps.queues import services
from apps.queues.models import Queue
from apps.queues.queries import add_inherited, visible_queues
from controlplane.core.parsing import names
from controlplane.core.scheduling.planner import Cluster


@require_safe
@login_required
def queue_list(request: HttpRequest) -> HttpResponse:
    now, actor = timezone.now(), actor_of(request)
    cluster = load_cluster(now).cluster
    loads = queue_loads(cluster, now).with_children
    ended = queries.by_queue(actor.access(), Window(timedelta(hours=1), now))
    fronts = backlog.fronts()
    rows, access = [], actor.access()
    add_inherited(queues := sorted(visible_queues(actor), key=lambda queue: queue.name.split(".")))
    for queue in queues:
        rows.append(
            {
                "queue": queue,
                "may_act": actor.has(Role.OPERATOR, queue.name),
                "load": loads.get(queue.name, Load()),
                "levels": range(sum(map(access.has_queue, names.lineage(queue.name)[:-1]))),
                "ended": ended.get(queue.name),
                **standing(queue.name, cluster, fronts, now),
            }
        )
    context = {"section": "queues", "rows": rows, "may_make": actor.has_anywhere(Role.OPERATOR)}
    return render(request, "queues/list.html", context)


def standing(queue: str, cluster: Cluster, fronts: dict[str, float], now: datetime) -> dict[str, Any]:
    """What the list and a queue's own page both say of it."""
    oldest = min((due_at for name, due_at in fronts.items() if names.within(name, queue)), default=None)
    return {
        "oldest": None if oldest is None else max(0, round(now.timestamp() - oldest)),
        "workers": sum(node.offer.serves(queue) for node in cluster.nodes if not node.unavailable),
        "gate": cluster.gates.get(queue),
    }


@require_POST
@login_required
def act(request: HttpRequest, name: str, action: str) -> HttpResponse:
    actor = actor_of(request)
    with showing_refusals(request), transaction.atomic():
        queue = services.lock_queue(actor, name, "change a queue")
        if action == "close-breaker":
            was_open = services.close_breaker(actor, queue)
            report_switch(request, was_open, f"Closed the breaker of {name}.", f"The breaker of {name} was not open.")
        else:
            _set_state(request, queue, Queue.State.PAUSED if action == "pause" else Queue.State.OPEN)
    return redirect("queues")


def _set_state(request: HttpRequest, queue: Queue, wanted: Queue.State) -> None:
    if has_changed := queue.state != wanted:
        # To pause or resume a queue that has been closed meanwhile would let submissions in.
        require_seen(request, queue.state, f"queue {queue} has become {queue.state}")
        services.change_queue(actor_of(request), queue.name, {"state": wanted.value})
    report_switch(request, has_changed, f"Queue {queue} is now {wanted}.", f"Queue {queue} was {wanted} already.")
    above = Queue.objects.filter(name__in=names.lineage(queue.name)[:-1], state=Queue.State.PAUSED).first()
    if above and wanted == Queue.State.OPEN:
        messages.warning(request, f"Its jobs are still held by the paused queue {above}.")


@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor = actor_of(request)
    actor.require_anywhere(Role.OPERATOR, "make or change a queue")
    if queue := find(visible_queues(actor), name=name) if name else None:
        actor.require_role(Role.OPERATOR, "change a queue", name)
    form = QueueForm(posted(request), queue, actor)
    if save(request, form, "queue", services.create_queue, services.change_queue, name):
        return redirect("queues")
    return render(request, "edit.html", {"section": "queues", "noun": "queue", "form": form, "row": queue})
