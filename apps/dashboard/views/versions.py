from urllib.parse import urlencode

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.catalog import queries, services
from apps.catalog.models import App
from apps.catalog.permissions import visible_apps
from apps.common.lookups import find
from apps.configuration.services import app_uses
from apps.dashboard.confirmation import Effect, Question, ask, locking, question_page
from apps.dashboard.views import common
from apps.jobs.models import WAITING
from apps.jobs.queries.versions import count_waiting_outdated
from controlplane.core.commands.app_changes import differences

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


@question_page
def restore(request: HttpRequest, name: str, number: str) -> HttpResponse:
    """The question shows all that would be undone, also a version that the list did not show yet."""
    actor, back = actor_of(request), reverse("app-versions", args=[name])
    actor.require(Role.ADMIN, "restore a version of an app", name)
    latest = find(locking(request, App.objects.all()), name=name).definition
    wanted = queries.find_version(name, int(number))
    if not (changes := differences(latest.fields, wanted.fields)):
        messages.info(request, f"Nothing has changed: version {latest.number} is like version {number}.")
        return redirect(back)
    effects = [
        Effect(f"The latest is version {latest.number}, by {latest.author}. A new version makes the changes below."),
        Effect("Jobs keep the version that they have until you move them."),
    ]
    title = f"Restore version {number} of {name}?"
    question = Question(title, "Restore", back, effects, section="apps", is_dangerous=False, details="apps/diff.html")
    if page := ask(request, question, changes=changes, longest=5000):
        return page
    with common.showing_refusals(request):
        made = services.restore_version(actor, name, int(number)).definition
        messages.success(request, f"Restored version {number} as version {made.number}.")
        for warning in app_uses.misfits(actor, [name]):
            messages.warning(request, warning)
    return redirect(back)
