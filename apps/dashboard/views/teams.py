from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from apps.accounts.models import Grant, Role
from apps.accounts.permissions import actor_of
from apps.accounts.queries import team_warnings, visible_teams
from apps.common.lookups import find
from apps.configuration.services import teams
from apps.dashboard.forms.teams import TeamForm
from apps.dashboard.views.common import form_page, posted
from apps.dashboard.views.saving import save
from apps.queues.queries import queue_names


@require_safe
@login_required
def team_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    may_edit = actor.has(Role.ADMIN)
    rows = [(team, team_warnings(team) if may_edit else []) for team in visible_teams(actor).order_by("name")]
    return render(request, "teams/list.html", {"section": "teams", "rows": rows, "may_edit": may_edit})


@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor = actor_of(request)
    actor.require_role(Role.ADMIN, "make or change a team")
    team = find(visible_teams(actor), name=name) if name else None
    form = TeamForm(posted(request), team, actor)
    if save(request, form, "team", teams.create_team, teams.change_team, name):
        return redirect("teams")
    context = {"section": "teams", "form": form, "team": team, "roles": Grant.ROLES, "queues": queue_names(actor)}
    return render(request, "teams/edit.html", context)
