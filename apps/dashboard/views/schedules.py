from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.dashboard.forms.schedules import ScheduleForm
from apps.dashboard.views.common import form_page, posted
from apps.jobs.models import Job
from apps.schedules.models import Schedule
from apps.schedules.services import editing


@require_safe
@login_required
def schedule_list(request: HttpRequest) -> HttpResponse:
    schedules = list(Schedule.objects.order_by("name"))
    states = dict(Job.objects.filter(id__in=[s.last_job or 0 for s in schedules]).values_list("id", "state"))
    rows = [(schedule, states.get(schedule.last_job or 0)) for schedule in schedules]
    context = {"section": "schedules", "rows": rows, "may_act": actor_of(request).has(Role.OPERATOR)}
    return render(request, "schedules/list.html", context)


@require_POST
@login_required
def switch(request: HttpRequest, name: str) -> HttpResponse:
    editing.change_schedule(actor_of(request), name, {"enabled": "resume" in request.POST})
    return redirect("schedules")


@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor, schedule = actor_of(request), find(Schedule.objects.all(), name=name) if name else None
    actor.require_role(Role.OPERATOR, "make or change a schedule")
    if "delete" in request.POST:
        editing.delete_schedule(actor, name)
        return redirect("schedules")
    form = ScheduleForm(posted(request), schedule)
    if form.is_valid():
        with form.showing_errors():
            body = form.body()
            saved = editing.change_schedule(actor, name, body) if name else editing.create_schedule(actor, body)
            messages.success(request, f"Saved schedule {saved}. {saved.summary}")
            for warning in saved.warnings:
                messages.warning(request, warning)
            return redirect("schedules")
    context = {"section": "schedules", "noun": "schedule", "form": form, "row": schedule}
    if schedule and not form.is_bound:  # under a refused form, they would seem to be about what was typed
        context |= {"summary": schedule.summary, "warnings": schedule.warnings}
    return render(request, "edit.html", context)
