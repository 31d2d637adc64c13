from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_of
from apps.catalog.permissions import apps_with_role
from apps.dashboard.views.common import selected
from apps.failures.models import Sighting
from apps.failures.queries import causes


@require_safe
@login_required
def failure_list(request: HttpRequest) -> HttpResponse:
    selection, context = selected(request)
    actor = actor_of(request)
    summaries = causes.summaries(selection)
    context |= {
        "section": "failures",
        "summaries": summaries,
        "since": selection.start,
        "failed_attempts": causes.count_failures(selection),
        "most": causes.MOST_LISTED,
        "may_retry": actor.has_anywhere(Role.SUBMITTER),
        "rule_scopes": _rule_scopes(actor, summaries),
    }
    return render(request, "failures/list.html", context)


def _rule_scopes(actor: Actor, summaries: list[causes.Summary]) -> dict[int, str]:
    """By cause, the policy in which to draft a rule: its app's, or for a shared app, that of a team's own queue."""
    if actor.has(Role.OPERATOR):
        return {each.cause.pk: f"app:{each.cause.app}" for each in summaries}
    own = Sighting.objects.filter(actor.access(Role.OPERATOR).rows(app=None), cause__in=[s.cause for s in summaries])
    apps = apps_with_role(actor, Role.OPERATOR)
    latest = own.order_by("last_seen").values_list("cause", "cause__app", "queue")
    return {cause: f"app:{app}" if app in apps else f"queue:{queue}" for cause, app, queue in latest}
