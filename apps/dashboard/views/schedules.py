from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.dashboard.confirmation import require_seen, token
from apps.dashboard.forms.schedules import RunScheduleForm, ScheduleForm
from apps.dashboard.views.common import form_page, posted, report_switch, showing_refusals
from apps.dashboard.views.saving import save
from apps.jobs.services.operations import visible_jobs
from apps.schedules.queries import schedules_with_role, visible_schedules, with_workflows
from apps.schedules.services import by_hand, editing
from apps.schedules.services.roles import find_own
from apps.workflows.queries.runs import visible_runs


@require_safe
@login_required
def schedule_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    schedules = list(with_workflows(visible_schedules(actor).order_by("name")))
    of_jobs = dict(visible_jobs(actor).filter(id__in=[s.last_job or 0 for s in schedules]).values_list("id", "state"))
    of_runs = dict(visible_runs(actor).filter(id__in=[s.last_run or 0 for s in schedules]).values_list("id", "state"))
    rows = [(each, of_jobs.get(each.last_job or 0), of_runs.get(each.last_run or 0)) for each in schedules]
    context = {"section": "schedules", "rows": rows, "may_make": actor.has_anywhere(Role.OPERATOR)}
    context["own"] = schedules_with_role(actor, Role.OPERATOR)
    return render(request, "schedules/list.html", context)


@require_POST
@login_required
def switch(request: HttpRequest, name: str) -> HttpResponse:
    actor, wanted = actor_of(request), "resume" in request.POST
    was, state = find_own(actor, name, "change a schedule").enabled, "active" if wanted else "paused"
    with showing_refusals(request):
        editing.change_schedule(actor, name, {"enabled": wanted})
        report_switch(
            request, was != wanted, f"Schedule {name} is now {state}.", f"Schedule {name} was {state} already."
        )
    return redirect("schedules")


@form_page
def run(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    schedule = find_own(actor, name, "run a schedule")
    form, seen = RunScheduleForm(posted(request), schedule), token(request, schedule.definition)
    if form.is_valid():
        with form.showing_errors():
            require_seen(request, seen, f"schedule {schedule} has been changed")
            started = by_hand.run_schedule(actor, name, form.body(), form.cleaned_data["key"] or None)
            messages.success(request, f"Ran schedule {schedule}.")
            return redirect("run", started.run) if started.run else redirect("job", started.job)
    return render(
        request, "schedules/run.html", {"section": "schedules", "schedule": schedule, "form": form, "seen": seen}
    )


@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor = actor_of(request)
    actor.require_anywhere(Role.OPERATOR, "make or change a schedule")
    schedule = find_own(actor, name, "change a schedule") if name else None
    form = ScheduleForm(posted(request), schedule, actor)
    if form.is_bound and "HX-Request" in request.headers:  # another app or workflow was chosen
        form = form.refreshed()
    elif saved := save(request, form, "schedule", editing.create_schedule, editing.change_schedule, name):
        messages.info(request, saved.summary)
        for warning in saved.warnings:
            messages.warning(request, warning)
        return redirect("schedules")
    context = {"section": "schedules", "noun": "schedule", "form": form, "row": schedule}
    if schedule and not form.is_bound:  # under a refused form, they would seem to be about what was typed
        context |= {"summary": schedule.summary, "warnings": schedule.warnings}
    return render(request, "edit.html", context)
