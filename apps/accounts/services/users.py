"""What an admin may do to users."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from apps.accounts.models import Role, Team, User
from apps.accounts.permissions import Actor
from apps.accounts.serializers import NewUserInput, UserInput, UserSerializer
from apps.accounts.services import user_changes
from apps.accounts.services.passwords import give_password
from apps.audit import services as audit
from apps.common.inputs import without
from controlplane.core.parsing.errors import Conflict, FieldError, FieldErrors, Invalid, quote, suggest

_COLUMNS = {"name": "username", "role": "role", "active": "is_active", "email": "email"}
_READ_ONLY = set(UserSerializer.Meta.fields) - set(UserInput().fields)


def visible_users(actor: Actor) -> QuerySet[User]:
    actor.require(Role.ADMIN, "see users")
    return User.objects.prefetch_related("memberships__team")


def create_user(actor: Actor, data: object) -> tuple[User, str | None]:
    """The user, and their password if they get one."""
    actor.require(Role.ADMIN, "add a user")
    fields, user, password = _read(NewUserInput, data), User(role=Role.MEMBER), None
    with _unless_taken(), transaction.atomic():
        _fill(user, fields)
        user.set_unusable_password()
        if "password" in fields or fields.get("has_password", settings.PASSWORDS and not user.subject):
            password = give_password(user, fields.get("password"))
        user.save()
        user_changes.set_teams(user, fields.get("teams", ()))
        audit.record(actor, "user.make", f"user:{user}", f"as {user.role}", after=user_changes.state_of(user))
    return user, password


def change_user(actor: Actor, name: str, data: object) -> User:
    actor.require(Role.ADMIN, "change a user")
    fields = _read(UserInput, data, partial=True)
    with _unless_taken(), user_changes.changing(actor, name) as user:
        _fill(user, fields)
        if fields.get("has_password") is False:
            if user.has_usable_password():
                user.set_unusable_password()
        elif fields.get("has_password") and not user.has_usable_password():
            raise Invalid(FieldError("has_password", f"{name} has none. Reset their password to give them one."))
        if "teams" in fields:
            user_changes.set_teams(user, fields["teams"])
    return user


def delete_user(actor: Actor, name: str) -> None:
    actor.require(Role.ADMIN, "delete a user")
    user_changes.delete(actor, name)


def _read(shape: type[UserInput], data: object, partial: bool = False) -> dict[str, Any]:
    errors = FieldErrors()
    fields = shape.read(without(data, *_READ_ONLY), errors, partial)
    if "password" in fields and fields.get("has_password") is False:
        errors.add("has_password", "It is false, but a password is given. Leave out one of them.")
    if "teams" in fields:
        known = {team.name: team for team in Team.objects.all()}
        for position, name in [pair for pair in enumerate(fields["teams"]) if pair[1] not in known][:10]:
            errors.add(f"teams.{position}", f"There is no team {quote(name)}.{suggest(name, known)}")
        fields["teams"] = {known[name] for name in fields["teams"] if name in known}
    errors.raise_any()
    return fields


def _fill(user: User, fields: dict[str, Any]) -> None:
    if "name" in fields and User.objects.filter(username=fields["name"]).exclude(pk=user.pk).exists():
        raise Conflict(f"User {fields['name']} exists already. Choose another name.", "exists")
    for field in _COLUMNS.keys() & fields.keys():
        setattr(user, _COLUMNS[field], fields[field])
    if "subject" in fields:
        _link(user, fields["subject"])


def _link(user: User, subject: str) -> None:
    """A subject that is sent back as it was keeps its issuer: at a new provider, it may be someone else's."""
    if subject == user.subject:
        return
    issuer = settings.SIGN_ON.issuer if subject else ""
    if subject and not issuer:
        raise Invalid(FieldError("subject", "Single sign-on is off. Set MULLIGAN_OIDC_ISSUER first."))
    if subject and (other := User.objects.filter(issuer=issuer, subject=subject).first()):
        raise Conflict(f"The subject {quote(subject)} is linked to {other}. Delete or unlink {other} first.", "linked")
    user.issuer, user.subject = issuer, subject
    if user.pk:
        user_changes.set_teams(user, (), from_sign_on=True)


@contextmanager
def _unless_taken() -> Iterator[None]:
    try:
        yield
    except IntegrityError:
        raise Conflict("Someone else changed these users or teams at the same moment. Try again.") from None
