from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.actors import actor_of
from apps.accounts.models import Role
from apps.common.lookups import find
from apps.queues import services
from apps.queues.models import Queue
from apps.scheduler.cluster import load_cluster

_LOOKS = {"open": "succeeded", "paused": "backoff", "closed": "cancelled"}


@require_safe
@login_required
def queue_list(request: HttpRequest) -> HttpResponse:
    cluster = load_cluster(timezone.now()).cluster
    rows = [
        {
            "queue": queue,
            "look": _LOOKS[queue.state],
            "levels": range(queue.name.count(".")),
            "running": branch.running if (branch := cluster.tree.get(queue.name)) else 0,
            "workers": sum(node.offer.serves(queue.name) for node in cluster.nodes if not node.excuse),
            "gate": cluster.gates.get(queue.name),
        }
        for queue in sorted(Queue.objects.all(), key=lambda queue: queue.name.split("."))
    ]
    context = {"section": "queues", "rows": rows, "may_act": actor_of(request).has(Role.OPERATOR)}
    return render(request, "queues/list.html", context)


@require_POST
@login_required
def act(request: HttpRequest, name: str, action: str) -> HttpResponse:
    if action == "close-breaker":
        services.close_breaker(actor_of(request), find(Queue.objects.all(), name=name))
    else:
        services.change_queue(actor_of(request), name, {"state": "paused" if action == "pause" else "open"})
    return redirect("queues")
