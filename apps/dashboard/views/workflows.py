"""The list of workflows, one workflow with its runs, and the forms that edit and start it."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_of
from apps.common.lookups import find
from apps.dashboard.forms.starting import StartForm
from apps.dashboard.forms.workflows import WorkflowForm
from apps.dashboard.views.common import PAGE, form_page, number, posted
from apps.dashboard.views.saving import save
from apps.dashboard.workflows import steps
from apps.dashboard.workflows.graph import graph_of
from apps.dashboard.workflows.run_grid import run_grid
from apps.workflows.models import Run, Workflow
from apps.workflows.queries import history
from apps.workflows.queries.reasons import brief_reason
from apps.workflows.queries.runs import (
    archived_apps,
    has_role_on,
    visible_runs,
    visible_workflows,
    warnings_of,
    workflows_with_role,
)
from apps.workflows.services import editing, runs
from apps.workflows.services.checking import require_for_workflow
from controlplane.core.parsing import names
from controlplane.core.parsing.values import storable

_RUNS_IN_A_ROW = 10
_RUNS_IN_THE_GRID = 25


@require_safe
@login_required
def workflow_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    sought, after = (storable(request.GET.get(name, "")[:200]).strip() for name in ("q", "after"))
    matching = visible_workflows(actor).filter(name__icontains=sought, name__gt=after).order_by("name")
    found = list(matching.defer("steps", "parameters")[: PAGE + 1])
    recent = history.recent_runs(visible_runs(actor), [each.name for each in found[:PAGE]], _RUNS_IN_A_ROW)
    archived = archived_apps()
    rows = [
        (each, own := recent[each.name], own and brief_reason(own[0]), warnings_of(each, archived))
        for each in found[:PAGE]
    ]
    context = {"rows": rows, "later": found[PAGE - 1].name if found[PAGE:] else None, "is_filtered": sought or after}
    return _render(request, "list", context | {"startable": workflows_with_role(actor, Role.SUBMITTER)})


@require_safe
@login_required
def workflow_page(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    own, named = (
        visible_runs(actor).filter(workflow=storable(name)),
        visible_workflows(actor).filter(name=storable(name)),
    )
    has_runs = own.exists()
    workflow = named.first() if has_runs else find(named, name=name)  # runs outlive their workflow
    if (state := request.GET.get("state", "")) in Run.State.values:
        own = own.filter(state=state)
    if before := number(request, "before"):
        own = own.filter(id__lt=before)
    found = list(own.defer("params").order_by("-id")[: _RUNS_IN_THE_GRID + 1])
    shown, sought = found[:_RUNS_IN_THE_GRID], request.GET.get("q", "").strip()
    present = [names.step(step["name"]) for step in workflow.steps] if workflow else []
    context: dict[str, Any] = {
        "name": name,
        "workflow": workflow,
        "has_runs": has_runs,
        "states": Run.State.values,
        "grid": shown and run_grid(shown, present, sought, number(request, "from"), timezone.now()),
        "latest": shown and (shown[0], brief_reason(shown[0])),
        "older": shown[-1].pk if found[_RUNS_IN_THE_GRID:] else None,
    }
    if workflow and not request.headers.get("HX-Request"):  # a refresh takes only the runs
        context |= _definition(request, workflow)
    return _render(request, "workflow", context)


def _definition(request: HttpRequest, workflow: Workflow) -> dict[str, Any]:
    page = steps.page_of(workflow.nodes, number(request, "steps"))
    return {
        "graph": graph_of(list(map(steps.box_of_node, workflow.nodes)), request.GET.get("step", "")),
        "page": page,
        "rows": [(n.name, names.app(n.spec["app"]), n.spec.get("each"), steps.follows(n.after)) for n in page.items],
        "warnings": warnings_of(workflow, archived_apps()),
    }


@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor = actor_of(request)
    workflow = find(visible_workflows(actor), name=name) if name else None
    if workflow is None or request.method == "POST":
        actor.require_anywhere(Role.OPERATOR, "make or change a workflow")
    form = WorkflowForm(posted(request), workflow, actor)
    form.fields["definition"].widget.attrs["readonly"] = not _may(actor, Role.OPERATOR, workflow)
    if saved := save(request, form, "workflow", editing.create_workflow, editing.change_workflow, name):
        for doubt in form.doubts:
            messages.warning(request, doubt)
        return redirect("workflow", saved.name)
    return _render(request, "edit", {"form": form, "workflow": workflow})


@form_page
def start(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    workflow = find(visible_workflows(actor), name=name)
    require_for_workflow(actor, Role.SUBMITTER, "start this workflow", workflow)
    like = number(request, "like")
    earlier = find(visible_runs(actor).filter(workflow=workflow.name), id=like) if like else None
    form = StartForm(posted(request), workflow, earlier.params if earlier else {})
    if form.is_valid():
        with form.showing_errors():
            body = form.submission()
            return redirect("run", runs.start(actor, name, body, form.key_for(body))[0].pk)
    context = {"form": form, "workflow": workflow, "earlier": earlier}
    return _render(request, "start", context | {"warnings": warnings_of(workflow, archived_apps())})


def _may(actor: Actor, role: Role, workflow: Workflow | None) -> bool:
    return has_role_on(actor, role, workflow) if workflow else actor.has_anywhere(role)


def _render(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    actor, workflow = actor_of(request), context.get("workflow")
    may_edit, may_start = (_may(actor, role, workflow) for role in (Role.OPERATOR, Role.SUBMITTER))
    shared = {"section": "workflows", "may_edit": may_edit, "may_start": may_start}
    return render(request, f"workflows/{template}.html", shared | context)
