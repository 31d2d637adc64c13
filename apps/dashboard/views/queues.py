from datetime import timedelta
from functools import partial

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.common.slots import Window
from apps.dashboard.forms.cluster import QueueForm
from apps.dashboard.views.common import form_page, posted
from apps.history import queries
from apps.jobs.queries import backlog
from apps.jobs.queries.cluster import load_cluster
from apps.jobs.queries.demand import Load, queue_loads
from apps.queues import services
from apps.queues.queries import add_inherited, visible_queues
from controlplane.core.parsing import names


@require_safe
@login_required
def queue_list(request: HttpRequest) -> HttpResponse:
    now, actor = timezone.now(), actor_of(request)
    cluster = load_cluster(now).cluster
    loads = queue_loads(cluster, now).with_children
    ended = queries.by_queue(actor.access(), Window(timedelta(hours=1), now))
    fronts: dict[str, float] = {}
    for head in backlog.heads() + backlog.heads(parked=True):
        fronts[head.queue] = min(head.due_since, fronts.get(head.queue, head.due_since))
    rows, access = [], actor.access()
    add_inherited(queues := sorted(visible_queues(actor), key=lambda queue: queue.name.split(".")))
    for queue in queues:
        own = partial(names.within, ancestor=queue.name)
        oldest = min((due_at for name, due_at in fronts.items() if own(name)), default=None)
        rows.append(
            {
                "queue": queue,
                "may_act": actor.has(Role.OPERATOR, queue.name),
                "load": loads.get(queue.name, Load()),
                "levels": range(sum(map(access.has_queue, names.lineage(queue.name)[:-1]))),
                "oldest": None if oldest is None else max(0, round(now.timestamp() - oldest)),
                "ended": ended.get(queue.name),
                "workers": sum(node.offer.serves(queue.name) for node in cluster.nodes if not node.unavailable),
                "gate": cluster.gates.get(queue.name),
            }
        )
    context = {"section": "queues", "rows": rows, "may_make": actor.has_anywhere(Role.OPERATOR)}
    return render(request, "queues/list.html", context)


@require_POST
@login_required
def act(request: HttpRequest, name: str, action: str) -> HttpResponse:
    if action == "close-breaker":
        services.close_breaker(actor_of(request), find(visible_queues(actor_of(request)), name=name))
    else:
        services.change_queue(actor_of(request), name, {"state": "paused" if action == "pause" else "open"})
    return redirect("queues")


@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor = actor_of(request)
    actor.require_anywhere(Role.OPERATOR, "make or change a queue")
    if queue := find(visible_queues(actor), name=name) if name else None:
        actor.require_role(Role.OPERATOR, "change a queue", name)
    form = QueueForm(posted(request), queue)
    if form.is_valid():
        with form.showing_errors():
            if queue:
                services.change_queue(actor, name, form.body())
            else:
                services.create_queue(actor, form.body())
            return redirect("queues")
    return render(request, "edit.html", {"section": "queues", "noun": "queue", "form": form, "row": queue})
