"""What someone with a shell on the server may do."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import transaction

from apps.accounts.models import Role, Token, User
from apps.accounts.serializers import read_username
from apps.accounts.services.passwords import give_password
from apps.accounts.services.sign_on import FIRST_ADMIN, SPARE_ADMIN, free_name
from apps.accounts.services.tokens import create_token
from apps.accounts.services.user_changes import changing, state_of
from apps.audit import services as audit
from apps.audit.models import Entry
from controlplane.config import ConfigError
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import Conflict, FieldError, FieldErrors, Invalid, quote

logger = logging.getLogger(__name__)

_ADMINS = User.objects.filter(is_active=True, role=Role.ADMIN).order_by("pk")


@transaction.atomic
def local_admin() -> User:
    """Whom `mulligan up` acts as: `admin`, whom it makes only once, or else the admin of longest standing."""
    # The audit log is never pruned, so it remembers a user who was deleted or renamed.
    if not (User.objects.filter(username=FIRST_ADMIN).exists() or _was_there(FIRST_ADMIN)):
        return _make(FIRST_ADMIN, Role.ADMIN)
    found = _ADMINS.filter(username=FIRST_ADMIN).first() or _ADMINS.first()
    return found or _make(free_name(SPARE_ADMIN), Role.ADMIN)


def local_token(earlier: str) -> str:
    """For the CLI beside `mulligan up`: the token that it had, if that still works, or else a new one."""
    if Token.objects.filter(digest=Token.digest_of(earlier), user__in=_ADMINS).exists():
        return earlier
    return create_token(local_admin().username, Role.ADMIN, name="mulligan up")


def ensure_first_admin() -> str | None:
    """The password of the first admin, unless an admin can already sign in."""
    if not settings.PASSWORDS or any(admin.can_sign_in for admin in _ADMINS.all()):
        return None
    return reset_password(FIRST_ADMIN) if local_admin().username == FIRST_ADMIN else None


@transaction.atomic
def reset_password(name: str, role: str | None = None) -> str:
    """A new random password. The user is made if needed, which takes a role."""
    if not settings.PASSWORDS:
        raise ConfigError("Passwords are turned off. Unset MULLIGAN_PASSWORDS, here and for `mulligan web`.")
    name = _read(name, role, "--role")
    if not User.objects.filter(username=name).exists():
        if not role:
            advice = f"Give a role to make one: {', '.join(Role.values)}."
            raise Invalid(FieldError("--role", f"There is no user {name} yet. {advice}"))
        _make(name, role)
    with _refusing_at("--role"), changing(None, name, "user.password") as user:
        user.role = role or user.role
        password = give_password(user)
    if not user.is_active:
        logger.warning("%s is deactivated, and cannot sign in before `mulligan users activate %s`.", name, name)
    return password


def set_role(name: str, role: str) -> None:
    name = _read(name, role, "ROLE")
    if not User.objects.filter(username=name).exists():
        raise Invalid(FieldError("NAME", f"There is no user {quote(name)}. Have them sign in once first."))
    with _refusing_at("ROLE"), changing(None, name) as user:
        user.role = role


def _read(name: str, role: str | None, role_field: str) -> str:
    errors = FieldErrors()
    with errors.at("NAME"):
        name = read_username(name)
    with errors.at(role_field):
        values.choice(Role.MEMBER if role is None else role, Role.values)
    errors.raise_any()
    return name


def _was_there(name: str) -> bool:
    return Entry.objects.filter(target=f"user:{name}").exists()


def _make(name: str, role: str) -> User:
    user = User.objects.create_user(name, role=role)
    audit.record(None, "user.make", f"user:{name}", f"as {role}", after=state_of(user))
    return user


@contextmanager
def _refusing_at(field: str) -> Iterator[None]:
    try:
        yield
    except Conflict as error:
        raise Invalid(FieldError(field, str(error))) from None
