"""Users and tokens. Where no actor is given, the caller has a shell on the server."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from axes.utils import reset as reset_lockouts
from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.models import Role, Token, User
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.lookups import find
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote
from controlplane.core.policy.value_types import Duration

FIRST_ADMIN = "admin"


def _username(name: str) -> str:
    try:
        return str(User._meta.get_field("username").clean(name.strip(), None))
    except ValidationError:
        raise BadValue(f"{quote(name)} is not a user name. Use up to 150 letters, digits and @ . + - _") from None


@transaction.atomic
def create_token(
    user: str, role: str, apps: Sequence[str] = (), expires: str | None = None, actor: Actor | None = None
) -> str:
    """The new secret. A user that does not exist is made with the same role and no password."""
    errors = FieldErrors()
    with errors.at("--user"):
        user = _username(user)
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


def local_token(earlier: str) -> str:
    """For the CLI beside `mulligan up`: the token that it had, if that still works, or else a new one."""
    works = Token.objects.filter(digest=Token.digest_of(earlier), user__is_active=True).exists()
    inactive = User.objects.filter(username=FIRST_ADMIN, is_active=False).exists()
    return earlier if works else create_token("local-cli" if inactive else FIRST_ADMIN, Role.ADMIN)


def reset_password(user: str, role: str | None = None) -> str:
    """A new random password. The user is made if needed, which takes a role."""
    errors = FieldErrors()
    with errors.at("NAME"):
        user = _username(user)
    with errors.at("--role"):
        role = role and values.choice(role, Role.values)
    errors.raise_any()
    owner = User.objects.filter(username=user).first() or User(username=user)
    if not role and not owner.pk:
        errors.add("--role", f"There is no user {user} yet. Give a role to make one: {', '.join(Role.values)}.")
    errors.raise_any()
    password = "-".join(secrets.token_hex(3) for _ in range(4))
    owner.role = role or owner.role
    owner.set_password(password)
    owner.save()
    reset_lockouts(username=user)
    audit.record(None, "user.password", f"user:{user}", f"as {owner.role}")
    return password


def ensure_first_admin() -> str | None:
    """The password of a new admin, unless one can already sign in."""
    if any(user.has_usable_password() for user in User.objects.filter(role=Role.ADMIN)):
        return None
    return reset_password(FIRST_ADMIN, Role.ADMIN)
