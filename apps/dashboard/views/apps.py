import shlex

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.catalog import services
from apps.catalog.models import App
from apps.catalog.permissions import apps_with_role, require_use, visible_apps
from apps.common.lookups import find
from apps.configuration.services import app_uses
from apps.dashboard.forms.apps import AppForm
from apps.dashboard.forms.starting import SubmitForm
from apps.dashboard.views.common import form_page, number, posted
from apps.dashboard.views.saving import save
from apps.jobs.services import submission
from apps.jobs.services.operations import visible_jobs
from apps.queues.queries import queue_names
from controlplane.core.commands.parameters import TYPES
from controlplane.core.scheduling.needs import needs_of
from controlplane.core.scheduling.waiting import format_needs


def _apps(request: HttpRequest) -> QuerySet[App]:
    return visible_apps(actor_of(request)).exclude(name=services.AD_HOC).select_related("definition")


@require_safe
@login_required
def app_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    rows = [
        (app, spec, shlex.join(spec.command), format_needs(needs_of(spec.requires, spec.pass_env)))
        for app in _apps(request).order_by("archived", "name")
        if (spec := app.definition.parsed)
    ]
    context = {
        "section": "apps",
        "rows": rows,
        "may_edit": actor.has(Role.ADMIN),
        "usable": apps_with_role(actor, Role.SUBMITTER, or_shared=True),
    }
    return render(request, "apps/list.html", context)


@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor, app = actor_of(request), find(_apps(request), name=name) if name else None
    if app is None or request.method == "POST":
        actor.require_role(Role.ADMIN, "register or change an app")
    form = AppForm(posted(request), app, actor)
    if saved := save(request, form, "app", services.register_app, services.change_app, name):
        for warning in [*saved.warnings, *app_uses.misfits(actor, [saved.name])]:
            messages.warning(request, warning)
        return redirect("apps")
    context = {"section": "apps", "form": form, "app": app, "types": TYPES, "may_edit": actor.has(Role.ADMIN)}
    return render(request, "apps/edit.html", context)


@form_page
def submit(request: HttpRequest, name: str) -> HttpResponse:
    actor, app = actor_of(request), find(_apps(request), name=name)
    actor.require_anywhere(Role.SUBMITTER, "submit a job")
    require_use(actor, app)
    repeatable, earlier = (
        visible_jobs(actor).filter(app=app, message_size=0, is_being_pruned=False),
        number(request, "from"),
    )
    job = None if earlier is None else find(repeatable, id=earlier)
    form = SubmitForm(posted(request), app, queue_names(actor, Role.SUBMITTER), job)
    if form.is_valid():
        with form.showing_errors():
            body = form.submission()
            return redirect("job", submission.submit(actor, body, form.key_for(body)).ids[0])
    return render(request, "apps/submit.html", {"section": "apps", "form": form, "app": app})
