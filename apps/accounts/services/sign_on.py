"""From a provider's verified claims to a user. Only the issuer and the subject say who someone is."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.db import IntegrityError, transaction

from apps.accounts.models import Role, Team, User
from apps.accounts.permissions import Actor
from apps.accounts.serializers import read_email
from apps.accounts.services.user_changes import changing, set_teams, state_of
from apps.audit import services as audit
from controlplane.core.parsing.errors import BadValue

# The server's commands give these names the admin role, so no stranger may come to have them.
FIRST_ADMIN = "admin"
SPARE_ADMIN = "local-cli"

Claims = Mapping[str, Any]


class ProviderUnavailable(Exception):
    """It does not answer, or not as OpenID Connect lays down."""


class SignOnRefused(Exception):
    """The provider answered, but this sign-in does not count."""


class SignedOn(ModelBackend):
    """The backend of the sessions that the provider began. It takes no password."""

    def authenticate(self, *args: Any, **credentials: Any) -> None:
        return None

    def get_user(self, user_id: Any) -> User | None:
        user = super().get_user(user_id)
        return user if user and user.has_sign_on else None


def user_for(claims: Claims) -> User:
    """A new one is a member. A known one keeps their name, role and the teams given by hand."""
    try:
        return _find_or_make(claims)
    except IntegrityError:  # another sign-in took the name or the subject meanwhile
        return _find_or_make(claims)


def wanted_name(claims: Claims) -> str:
    given = next((claims[key] for key in ("preferred_username", "email", "name", "sub") if claims.get(key)), "")
    return re.sub(r"[^\w.@+-]+", "-", User.normalize_username(str(given)))[:140].strip(".-") or "user"


def free_name(wanted: str, reserved: tuple[str, ...] = ()) -> str:
    taken = User.objects.filter(username__istartswith=wanted).values_list("username", flat=True)
    unavailable = {name.lower() for name in (*taken, *reserved)}
    options = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in options if name.lower() not in unavailable)


@transaction.atomic
def _find_or_make(claims: Claims) -> User:
    identity = {"issuer": settings.SIGN_ON.issuer, "subject": claims["sub"]}
    if not (known := User.objects.filter(**identity).first()):
        name = free_name(wanted_name(claims), (FIRST_ADMIN, SPARE_ADMIN))
        user = User.objects.create_user(name, role=Role.MEMBER, **identity)
        _follow(user, claims)
        user.save()
        audit.record(Actor(user, user.role), "user.make", f"user:{user}", "by single sign-on", after=state_of(user))
        return user
    with changing(Actor(known, known.role), known.username, details="by single sign-on") as user:
        if not user.is_active or user.subject != known.subject:
            raise SignOnRefused(f"Your account, {user}, is deactivated. An admin can activate it.")
        _follow(user, claims)
    return user


def _follow(user: User, claims: Claims) -> None:
    with suppress(BadValue):
        user.email = read_email(claims.get("email"))
    claimed = _team_names(claims, settings.SIGN_ON.teams_claim)
    set_teams(user, [team for team in Team.objects.all() if team.name in claimed], from_sign_on=True)


def _team_names(claims: Claims, claim: str) -> set[str]:
    """Dots lead into a nested claim, unless they are part of its name, as in a URL."""
    found: Any = claims
    for key in [claim] if claim in claims else claim.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    # Keycloak gives a group as a path.
    return {name.removeprefix("/") for name in (found if isinstance(found, list) else [found]) if isinstance(name, str)}
