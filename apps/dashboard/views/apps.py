import shlex
import uuid

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.catalog import services
from apps.catalog.models import App
from apps.common.lookups import find
from apps.dashboard.forms.apps import AppForm, SubmitForm
from apps.dashboard.forms.run_again import RunAgainForm
from apps.dashboard.views.common import form_page, number, posted
from apps.jobs.models import Job
from apps.jobs.services import submission
from controlplane.core.commands.parameters import TYPES
from controlplane.core.scheduling.needs import needs_of
from controlplane.core.scheduling.waiting import format_needs

_APPS = App.objects.exclude(name=services.AD_HOC).select_related("definition")


@require_safe
@login_required
def app_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    rows = [
        (app, spec, shlex.join(spec.command), format_needs(needs_of(spec.requires, spec.pass_env)))
        for app in _APPS.order_by("archived", "name")
        if (spec := app.definition.parsed)
    ]
    context = {
        "section": "apps",
        "rows": rows,
        "may_edit": actor.has(Role.ADMIN),
        "may_submit": actor.has(Role.SUBMITTER),
    }
    return render(request, "apps/list.html", context)


@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor, app = actor_of(request), find(_APPS, name=name) if name else None
    if app is None or request.method == "POST":
        actor.require_role(Role.ADMIN, "register or change an app")
    form = AppForm(posted(request), app)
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
    actor, app = actor_of(request), find(_APPS, name=name)
    actor.require_role(Role.SUBMITTER, "submit a job")
    if (earlier := number(request, "from")) is None:
        form = SubmitForm(posted(request), app, uuid.uuid4().hex)
    else:
        job = find(Job.objects.filter(app=app, message_size=0, is_being_pruned=False), id=earlier)
        form = RunAgainForm(posted(request), app, uuid.uuid4().hex, job)
    if form.is_valid():
        with form.showing_errors():
            body = form.body()
            # With the body in the key, going back and changing a value makes a new job.
            key = uuid.uuid5(uuid.NAMESPACE_OID, f"{form.cleaned_data['key']} {body!a}").hex
            return redirect("job", submission.submit(actor, body, key).ids[0])
    return render(request, "apps/submit.html", {"section": "apps", "form": form, "app": app})
