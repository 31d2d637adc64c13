"""Who is asking, and what they may do. Services check this, so that no way in can forget to."""

from dataclasses import dataclass
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from apps.accounts.models import Role, Token, User


@dataclass(frozen=True, slots=True)
class Actor:
    user: User
    role: str
    apps: tuple[str, ...] = ()  # none means all

    @property
    def name(self) -> str:
        return self.user.username

    def has(self, role: Role) -> bool:
        return role not in Role.above(self.role)

    def require_role(self, role: Role, deed: str) -> None:
        if not self.has(role):
            raise PermissionDenied(f"It takes the {role} role to {deed}, and you have {self.role}.")

    def require(self, role: Role, deed: str, app: str = "") -> None:
        """Without `app`, the deed reaches every app, so a token that is held to some may not do it."""
        self.require_role(role, deed)
        if self.apps and app not in self.apps:
            raise PermissionDenied(f"This token may not {deed}: it is held to {', '.join(self.apps)}.")


SYSTEM = Actor(User(), Role.OPERATOR)  # for what the scheduler submits, which was checked when it was saved


def actor_of(request: HttpRequest) -> Actor:
    user: Any = request.user
    if isinstance(token := getattr(request, "auth", None), Token):
        return Actor(user, token.role, tuple(token.apps))
    return Actor(user, user.role)
