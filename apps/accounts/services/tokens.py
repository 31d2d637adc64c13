"""Tokens. Where no actor is given, the caller has a shell on the server."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.models import Role, Token, User
from apps.accounts.permissions import Actor
from apps.accounts.serializers import read_username
from apps.audit import services as audit
from apps.common.lookups import find
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import FieldErrors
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
        actor.require(Role(role), "make a token with that role")
        actor.require(Role.VIEWER if user == actor.name else Role.ADMIN, "make a token for another user")
    owner, _ = User.objects.get_or_create(username=user, defaults={"role": role, "password": make_password(None)})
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


def visible_tokens(actor: Actor) -> QuerySet[Token]:
    return Token.objects.all() if actor.has(Role.ADMIN) else Token.objects.filter(user=actor.user)


@transaction.atomic
def revoke_token(actor: Actor, token_id: int) -> None:
    token = find(visible_tokens(actor), id=token_id)
    audit.record(actor, "token.revoke", f"user:{token.user}", str(token))
    token.delete()
