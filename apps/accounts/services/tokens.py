"""Tokens. Where no actor is given, the caller has a shell on the server."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.models import Role, Token, User
from apps.accounts.permissions import Actor, actor_for
from apps.accounts.serializers import read_username
from apps.audit import services as audit
from apps.common.lookups import find
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import FieldError, FieldErrors, Invalid
from controlplane.core.policy.value_types import Duration


@transaction.atomic
def create_token(
    user: str, role: str, apps: Sequence[str] = (), expires: str | None = None, actor: Actor | None = None
) -> str:
    """The new secret. A user that does not exist is made with the same role and no password."""
    errors = FieldErrors()
    with errors.at("--user"):
        user = read_username(user)
    with errors.at("--role"):
        role = values.choice(role, Role.values)
    with errors.at("--apps"):
        apps = [names.app(app) for app in apps]
    with errors.at("--expires"):
        lifetime = None if expires is None else Duration(instead_of_zero="leave it out").read(expires)
    errors.raise_any()

    if actor:
        actor.require_anywhere(Role(role), "make a token with that role")
        actor.require(Role.MEMBER if user == actor.name else Role.ADMIN, "make a token for another user")
    owner, _ = User.objects.get_or_create(username=user, defaults={"role": role, "password": make_password(None)})
    _make_room_for(Role(role), owner, actor)
    secret = f"mul_{secrets.token_urlsafe(32)}"
    Token.objects.create(
        user=owner,
        role=role,
        apps=apps,
        digest=Token.digest_of(secret),
        hint=secret[:10],
        expires_at=timezone.now() + timedelta(seconds=lifetime) if lifetime else None,
    )
    audit.record(actor, "token.make", f"user:{user}", f"{secret[:10]}..., as {role}")
    return secret


def _make_room_for(role: Role, owner: User, actor: Actor | None) -> None:
    """A token never has more than its user. One who exists only for tokens is given the role that they need."""
    if actor_for(owner).has_anywhere(role):
        return
    if not owner.has_only_tokens or owner.memberships.exists():
        advice = f"Give {owner} the role first, or choose a lower one."
        raise Invalid(FieldError("--role", f"A token never has more than its user, who lacks {role}. {advice}"))
    audit.record(actor, "user.change", f"user:{owner}", f"from {owner.role} to {role}, for a token")
    owner.role = role
    owner.save()


def visible_tokens(actor: Actor) -> QuerySet[Token]:
    return Token.objects.all() if actor.has(Role.ADMIN) else Token.objects.filter(user=actor.user)


@transaction.atomic
def revoke_token(actor: Actor, token_id: int) -> None:
    token = find(visible_tokens(actor), id=token_id)
    audit.record(actor, "token.revoke", f"user:{token.user}", str(token))
    token.delete()
