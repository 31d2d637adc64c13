"""Tokens. Where no actor is given, the caller has a shell on the server."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.core.cache import cache
from django.core.exceptions import PermissionDenied
from django.db import DatabaseError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.models import Role, Token, User
from apps.accounts.permissions import Actor, actor_for
from apps.accounts.serializers import read_username
from apps.accounts.services.user_changes import changing, state_of
from apps.audit import services as audit
from apps.common.inputs import short_text
from apps.common.lookups import find
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import FieldError, FieldErrors, Invalid
from controlplane.core.policy.value_types import Duration

_USE_NOTED_EVERY = timedelta(minutes=5)


@transaction.atomic
def create_token(
    user: str,
    role: str,
    apps: Sequence[str] = (),
    expires: str | None = None,
    actor: Actor | None = None,
    name: str = "",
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
    with errors.at("--name"):
        name = short_text(100)(name.strip())
    errors.raise_any()

    if actor:
        actor.require_anywhere(Role(role), "make a token with that role")
        actor.require(Role.MEMBER if user == actor.name else Role.ADMIN, "make a token for another user")
    owner = User.objects.filter(username=user).first() or _make_owner(actor, user, role)
    if not owner.is_active:
        raise Invalid(
            FieldError("--user", f"{owner} is deactivated, so the token would not work. Activate them first.")
        )
    _make_room_for(Role(role), owner, actor)
    secret = f"mul_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(
        user=owner,
        name=name,
        role=role,
        apps=apps,
        digest=Token.digest_of(secret),
        hint=secret[:10],
        expires_at=timezone.now() + timedelta(seconds=lifetime) if lifetime else None,
    )
    audit.record(actor, "token.make", f"user:{user}", f"{secret[:10]}..., as {role}", after=_state_of(token))
    return secret


def _state_of(token: Token) -> dict[str, object]:
    return audit.fields_of(token, "name", "hint", "role", "apps", "expires_at")


def _make_owner(actor: Actor | None, name: str, role: str) -> User:
    owner, is_new = User.objects.get_or_create(username=name, defaults={"role": role, "password": make_password(None)})
    if is_new:
        audit.record(actor, "user.make", f"user:{name}", f"as {role}, for a token", after=state_of(owner))
    return owner


def _make_room_for(role: Role, owner: User, actor: Actor | None) -> None:
    """A token never has more than its user. One who exists only for tokens is given the role that they need."""
    if actor_for(owner).has_anywhere(role):
        return
    if not owner.has_only_tokens or owner.memberships.exists():
        advice = f"Give {owner} the role first, or choose a lower one."
        raise Invalid(FieldError("--role", f"A token never has more than its user, who lacks {role}. {advice}"))
    with changing(actor, owner.username, details=f"from {owner.role} to {role}, for a token") as locked:
        locked.role = role


def visible_tokens(actor: Actor) -> QuerySet[Token]:
    actor.require(Role.MEMBER, "see tokens")
    return Token.objects.all() if actor.has(Role.ADMIN) else Token.objects.filter(user=actor.user)


@transaction.atomic
def revoke_token(actor: Actor, token_id: int) -> None:
    token = find(visible_tokens(actor), id=token_id)
    # A member token has all that teams give, which is up to the operator role.
    higher = Role.above(Role.SUBMITTER if token.role == Role.MEMBER else token.role)
    if actor.cap != token.role and actor.cap not in higher:
        raise PermissionDenied(f"A token with the {actor.cap} role may not revoke one with the {token.role} role.")
    audit.record(actor, "token.revoke", f"user:{token.user}", str(token), before=_state_of(token))
    token.delete()


def note_use(token: Token) -> None:
    """Writes once in a while, and never fails a request: reading must go on while the database takes no writes."""
    now = timezone.now()
    is_stale = not token.last_used_at or now - token.last_used_at >= _USE_NOTED_EVERY
    if is_stale and cache.add(f"token-use:{token.digest}", True, _USE_NOTED_EVERY.total_seconds()):
        with suppress(DatabaseError):
            Token.objects.filter(pk=token.pk).update(last_used_at=now)
