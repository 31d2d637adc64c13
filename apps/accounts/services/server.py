"""What someone with a shell on the server may do."""

import secrets

from axes.utils import reset as reset_lockouts

from apps.accounts.models import Role, Token, User
from apps.accounts.serializers import read_username
from apps.accounts.services.tokens import create_token
from apps.audit import services as audit
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import FieldErrors

FIRST_ADMIN = "admin"


def local_token(earlier: str) -> str:
    """For the CLI beside `mulligan up`: the token that it had, if that still works, or else a new one."""
    admins = User.objects.filter(is_active=True, role=Role.ADMIN)
    if Token.objects.filter(digest=Token.digest_of(earlier), user__in=admins).exists():
        return earlier
    is_unfit = User.objects.filter(username=FIRST_ADMIN).exclude(pk__in=admins).exists()
    return create_token("local-cli" if is_unfit else FIRST_ADMIN, Role.ADMIN)


def reset_password(user: str, role: str | None = None) -> str:
    """A new random password. The user is made if needed, which takes a role."""
    errors = FieldErrors()
    with errors.at("NAME"):
        user = read_username(user)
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
