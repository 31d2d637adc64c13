from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.catalog.permissions import visible_apps
from apps.configuration.queries import scopes_with_celery_tasks
from apps.policies.models import Policy
from apps.queues.queries import queue_names
from controlplane.core.failures.retry import describe_policy
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.resolution import GLOBAL, Layer, resolve, scopes_for


@require_safe
@login_required
def policy_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    layers = {row.scope: row.layer for row in Policy.objects.exclude(scope__startswith="job:")}
    apps = visible_apps(actor).filter(archived=False).select_related("definition").order_by("name")
    with_celery = scopes_with_celery_tasks(apps)

    def row(name: str, scopes: list[str]) -> dict[str, Any]:
        own = layers.get(scopes[-1], Layer(scopes[-1]))
        policy = resolve(layers[scope] for scope in scopes if scope in layers)
        return {
            "name": name,
            "scope": own.scope,
            "summary": describe_policy(policy, own.scope in with_celery),
            "sets": [f"{key} = {KEYS[key].kind.brief(own.values[key])}" for key in KEYS if key in own.values],
            "locked": own.locked,
        }

    groups = {
        "Everywhere": [row("global", [GLOBAL])],
        "Queues": [row(name, scopes_for(name)) for name in queue_names(actor)],
        "Apps": [row(app.name, scopes_for(app.definition.parsed.queue, app.name)) for app in apps],
    }
    return render(request, "policies/list.html", {"section": "policies", "groups": groups})
