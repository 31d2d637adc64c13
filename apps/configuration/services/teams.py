"""Making, changing and deleting teams."""

from typing import Any

from django.contrib.auth.hashers import make_password
from django.db import transaction

from apps.accounts.models import Grant, Membership, Role, Team, User
from apps.accounts.permissions import Actor
from apps.accounts.queries import visible_teams
from apps.accounts.serializers import TeamInput
from apps.audit import services as audit
from apps.common.inputs import without
from apps.common.lookups import find
from apps.queues.queries import QueueNames
from controlplane.core.parsing.errors import Conflict, FieldErrors

DEFAULTS: dict[str, Any] = {"members": [], "grants": []}


def definition_of(team: Team) -> dict[str, Any]:
    return {"members": team.members, "grants": team.roles}


@transaction.atomic
def create_team(actor: Actor, data: object) -> Team:
    actor.require(Role.ADMIN, "make a team")
    fields = _read(actor, data)
    team, is_new = Team.objects.get_or_create(name=fields["name"])
    if not is_new:
        raise Conflict(f"Team {team} exists already. Choose another name, or change that one.", "exists")
    team = _store(actor, team, fields)
    audit.record(actor, "team.make", f"team:{team}", after=definition_of(team))
    return team


@transaction.atomic
def change_team(actor: Actor, name: str, data: object) -> Team:
    """A list that is given replaces the one that it had. Members who came by sign-on stay."""
    actor.require(Role.ADMIN, "change a team")
    team = find(visible_teams(actor).select_for_update(), name=name)
    before = definition_of(team)
    team = _store(actor, team, _read(actor, data, name))
    if definition_of(team) != before:
        audit.record(actor, "team.change", f"team:{team}", before=before, after=definition_of(team))
    return team


@transaction.atomic
def delete_team(actor: Actor, name: str) -> None:
    actor.require(Role.ADMIN, "delete a team")
    team = find(visible_teams(actor).select_for_update(), name=name)
    audit.record(actor, "team.delete", f"team:{team}", before=definition_of(team))
    team.delete()


def _read(actor: Actor, data: object, name: str = "") -> dict[str, Any]:
    errors, queues, seen = FieldErrors(), QueueNames(actor), set()
    fields = TeamInput.read(without(data, "sign_on_members", "warnings"), errors, partial=bool(name))
    if name and fields.get("name", name) != name:
        errors.add("name", "A team cannot be renamed. Make a new one.")
    for position, grant in enumerate(fields.get("grants", ())):
        with errors.at(f"grants.{position}.queue"):
            queues.check(grant["queue"])
        if grant["queue"] in seen:
            errors.add(f"grants.{position}.queue", f"{grant['queue']} is listed twice. Keep one role.")
        seen.add(grant["queue"])
    errors.raise_any()
    return fields


def _store(actor: Actor, team: Team, fields: dict[str, Any]) -> Team:
    """Returns the team as it is afterwards."""
    if "members" in fields:
        team.memberships.filter(from_sign_on=False).delete()
        Membership.objects.bulk_create(Membership(team=team, user=user) for user in _users(actor, fields["members"]))
    if "grants" in fields:
        team.grants.all().delete()
        Grant.objects.bulk_create(Grant(team=team, **grant) for grant in fields["grants"])
    return visible_teams(actor).get(id=team.pk)


def _users(actor: Actor, wanted: list[str]) -> list[User]:
    """Missing ones are made, so that a file of teams can be applied to a new cluster."""
    named = User.objects.filter(username__in=wanted)
    missing = sorted(set(wanted) - set(named.values_list("username", flat=True)))
    made = [User(username=name, role=Role.MEMBER, password=make_password(None)) for name in missing]
    User.objects.bulk_create(made, ignore_conflicts=True)
    entries = {f"user:{name}": ("", {"role": Role.MEMBER}) for name in missing}
    audit.record_each(actor.name, "user.make", entries, "On first sight in a team.")
    return list(named)
