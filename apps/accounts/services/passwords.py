"""Setting passwords: one's own, and as an admin anyone's."""

import secrets
from typing import Any

from axes.utils import reset as reset_lockouts
from django.conf import settings
from django.contrib.auth import authenticate, update_session_auth_hash
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from apps.accounts.models import Role, User
from apps.accounts.permissions import Actor
from apps.accounts.serializers import PasswordChangeInput, ResetInput
from apps.accounts.services.user_changes import changing
from controlplane.core.parsing.errors import Conflict, FieldError, Invalid


def require_passwords() -> None:
    if not settings.PASSWORDS:
        raise Conflict("Passwords are turned off by MULLIGAN_PASSWORDS. Use single sign-on.", "passwords_off")


def give_password(user: User, chosen: str | None = None) -> str:
    """By default a random one. It lifts a lockout. The caller saves the user."""
    require_passwords()
    password = chosen or "-".join(secrets.token_hex(3) for _ in range(4))
    user.set_password(password)
    reset_lockouts(username=user.username)
    return password


def reset(actor: Actor, name: str, data: object, request: HttpRequest) -> tuple[User, str]:
    actor.require(Role.ADMIN, "reset a password")
    chosen = ResetInput.read(data).get("password")
    with changing(actor, name, "user.password") as user:
        password = give_password(user, chosen)
    _keep_session(actor, user, request)
    return user, password


def change_own(actor: Actor, name: str, data: object, request: HttpRequest) -> None:
    """A wrong current password counts towards a lockout, as it does at the sign-in."""
    actor.require(Role.MEMBER, "change a password")
    if name != actor.name:
        raise PermissionDenied(f"You are {actor.name}, and may change only your own password. An admin can reset one.")
    require_passwords()
    if not actor.user.has_usable_password():
        raise Conflict("You have no password to change. An admin can give you one.", "no_password")
    fields = PasswordChangeInput.read(data)
    if not (checked := authenticate(request, username=name, password=fields["current_password"])):
        # Taken off the request, or django-axes would replace the answer with its page.
        is_locked_out = vars(request).pop("axes_locked_out", False)
        problem = "Too many tries. Wait 15 minutes." if is_locked_out else "This is not your password."
        raise Invalid(FieldError("current_password", problem))
    with changing(actor, name, "user.password") as user:
        if user.password != checked.password:
            raise Conflict("Your password was changed a moment ago. Try again with the new one.")
        give_password(user, fields["password"])
    _keep_session(actor, user, request)


def _keep_session(actor: Actor, user: User, request: Any) -> None:
    """A new password ends every session of its user, but the one that set it."""
    if user == actor.user and request.session.session_key:
        request.user = user
        update_session_auth_hash(request, user)
