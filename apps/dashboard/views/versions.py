from urllib.parse import urlencode

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.catalog import queries, services
from apps.catalog.permissions import visible_apps
from apps.common.lookups import find
from apps.dashboard.views import common
from apps.jobs.models import WAITING
from apps.jobs.queries.versions import count_waiting_outdated

_COUNTED = 1000


@require_safe
@login_required
def version_list(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    app = find(visible_apps(actor).exclude(name=services.AD_HOC), name=name)
    earlier = queries.versions_of(name).filter(number__lt=common.number(request, "before") or 2**31)
    page = list(earlier.order_by("-number")[: common.PAGE + 1])
    context = {
        "section": "apps",
        "app": app,
        "versions": queries.with_changes(page[: common.PAGE]),
        "older": page[common.PAGE - 1].number if page[common.PAGE :] else None,
        "waiting": count_waiting_outdated(app, actor.access(), _COUNTED + 1),
        "counted": _COUNTED,
        "waiting_filter": urlencode({"state": ",".join(WAITING), "q": f"app:{name} outdated:true"}),
        "may_edit": actor.has(Role.ADMIN),
        "may_move": actor.has_anywhere(Role.SUBMITTER),
    }
    return render(request, "apps/versions.html", context)


@require_POST
@login_required
def restore(request: HttpRequest, name: str, number: str) -> HttpResponse:
    before = find(visible_apps(actor_of(request)), name=name).definition
    with common.showing_refusals(request):
        latest = services.restore_version(actor_of(request), name, int(number)).definition
        if latest == before:
            messages.info(request, f"Nothing has changed: version {latest.number} is like version {number}.")
        else:
            messages.success(request, f"Restored version {number} as version {latest.number}.")
    return redirect("app-versions", name)
