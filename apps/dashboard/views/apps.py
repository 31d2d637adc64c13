import shlex
import uuid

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
from apps.dashboard.forms.apps import AppForm, SubmitForm
from apps.dashboard.forms.run_again import RunAgainForm
from apps.dashboard.views.common import form_page, number, posted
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
    form = AppForm(posted(request), app, queue_names(actor))
    if form.is_valid():
        with form.showing_errors():
            saved = services.change_app(actor, name, form.body()) if app else services.register_app(actor, form.body())
            messages.success(request, f"Saved app {saved}.")
            for warning in saved.warnings:
                messages.warning(request, warning)
            return redirect("apps")
    context = {"section": "apps", "form": form, "app": app, "types": TYPES, "may_edit": actor.has(Role.ADMIN)}
    return render(request, "apps/edit.html", context)


@form_page
def submit(request: HttpRequest, name: str) -> HttpResponse:
    actor, app = actor_of(request), find(_apps(request), name=name)
    actor.require_anywhere(Role.SUBMITTER, "submit a job")
    require_use(actor, app)
    queues = queue_names(actor, Role.SUBMITTER)
    if (earlier := number(request, "from")) is None:
        form = SubmitForm(posted(request), app, queues, uuid.uuid4().hex)
    else:
        job = find(visible_jobs(actor).filter(app=app, message_size=0, is_being_pruned=False), id=earlier)
        form = RunAgainForm(posted(request), app, queues, uuid.uuid4().hex, job)
    if form.is_valid():
        with form.showing_errors():
            body = form.body()
            # With the body in the key, going back and changing a value makes a new job.
            key = uuid.uuid5(uuid.NAMESPACE_OID, f"{form.cleaned_data['key']} {body!a}").hex
            return redirect("job", submission.submit(actor, body, key).ids[0])
    return render(request, "apps/submit.html", {"section": "apps", "form": form, "app": app})
