"""The one way to change or delete a user. It keeps the last admin, ends sessions and writes the audit log."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from apps.accounts.models import Membership, Role, Team, User
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.lookups import find
from controlplane.core.parsing.errors import Conflict
from controlplane.core.parsing.values import same


def state_of(user: User) -> dict[str, Any]:
    teams = list(user.memberships.order_by("team__name").values_list("team__name", "from_sign_on"))
    return audit.fields_of(user, "role", "email", "issuer", "subject") | {
        "name": user.username,
        "active": user.is_active,
        "teams": [name for name, from_sign_on in teams if not from_sign_on],
        "sign_on_teams": [name for name, from_sign_on in teams if from_sign_on],
        "password": audit.Secret(user.password if user.has_usable_password() else None),
    }


@contextmanager
def changing(actor: Actor | None, name: str, action: str = "user.change", details: str = "") -> Iterator[User]:
    """The user, locked, and saved at the end. The caller checks the role."""
    with _keeping_an_admin(name) as user:
        before = state_of(user)
        yield user
        after = state_of(user)
        if not (changed := [field for field in before if not same(before[field], after[field])]):
            return
        # For good: a session must not come back with the user, or stay with whoever was linked before.
        if "active" in changed or (before["subject"] and {"issuer", "subject"}.intersection(changed)):
            user.session_generation += 1
        user.save()
        details = details or ", ".join([*changed, f"as {user.role}"])
        audit.record(actor, action, f"user:{name}", details, before=before, after=after)


def delete(actor: Actor, name: str) -> None:
    with _keeping_an_admin(name) as user:
        audit.record(actor, "user.delete", f"user:{name}", f"as {user.role}", before=state_of(user))
        user.delete()


def set_teams(user: User, teams: Collection[Team], from_sign_on: bool = False) -> None:
    user.memberships.filter(from_sign_on=from_sign_on).exclude(team__in=teams).delete()
    wanted = [Membership(team=team, user=user, from_sign_on=from_sign_on) for team in teams]
    Membership.objects.bulk_create(wanted, ignore_conflicts=True)


def lock_admins() -> list[User]:
    """Before any one user, so that two admins who demote each other take turns. Their submissions still go through."""
    return list(User.objects.select_for_update(no_key=True).filter(role=Role.ADMIN, is_active=True).order_by("pk"))


@contextmanager
def _keeping_an_admin(name: str) -> Iterator[User]:
    with transaction.atomic():
        earlier = lock_admins()
        yield find(User.objects.select_for_update(no_key=True), username=name)
        _require_one(earlier, later := lock_admins(), lambda _: True, f"{name} is the last admin")
        _require_one(earlier, later, lambda user: user.can_sign_in, f"{name} is the last admin who can sign in")


def _require_one(earlier: list[User], later: list[User], counts: Callable[[User], bool], problem: str) -> None:
    if any(map(counts, earlier)) and not any(map(counts, later)):
        raise Conflict(f"{problem}. Make someone else an admin first.", "last_admin")
