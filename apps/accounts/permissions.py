"""Who is asking, what they may see, and what they may do. Services check this, so that no way in can forget to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.http import HttpRequest

from apps.accounts.models import Grant, Role, Token, User
from apps.common.lookups import in_subtrees
from controlplane.core.parsing import names

_RANK = {role: rank for rank, role in enumerate(Role.values)}


@dataclass(frozen=True, slots=True)
class Access:
    """The queues and apps on which an actor has some role. None means all."""

    queues: tuple[str, ...] | None = None  # each with all below it
    apps: tuple[str, ...] | None = None

    @property
    def is_everything(self) -> bool:
        return self.queues is None and self.apps is None

    def has_queue(self, queue: str) -> bool:
        return self.queues is None or any(names.within(queue, top) for top in self.queues)

    def has_app(self, app: str) -> bool:
        return self.apps is None or app in self.apps

    def includes(self, queue: str, app: str) -> bool:
        return self.has_queue(queue) and self.has_app(app)

    def rows(self, queue: str | None = "queue", app: str | None = "app") -> Q:
        """The same test as a filter, given the names of the two columns. None is for a table that lacks one."""
        found = in_subtrees(self.queues, queue) if queue and self.queues is not None else Q()
        if app and self.apps is not None:
            found &= Q(**{f"{app}__in": self.apps})
        return found


EVERYTHING = Access()


@dataclass(frozen=True, slots=True)
class Actor:
    user: User
    role: str  # cluster-wide
    apps: tuple[str, ...] = ()  # none means all
    grants: Mapping[str, str] = field(default_factory=dict)  # roles by queue, where they are higher than `role`
    cap: str = Role.ADMIN  # a token's role, which is already applied to `role` and `grants`

    @property
    def name(self) -> str:
        return self.user.username

    def access(self, role: Role = Role.VIEWER) -> Access:
        """Where the actor has this role. By default that is what they may see, and every read goes through it."""
        apps = self.apps or None
        if self.has(role):
            return Access(None, apps)
        granted = {queue for queue, given in self.grants.items() if _RANK[given] >= _RANK[role]}
        return Access(tuple(sorted(queue for queue in granted if granted.isdisjoint(names.lineage(queue)[:-1]))), apps)

    def role_on(self, queue: str) -> str:
        """With no queue, the cluster-wide role."""
        granted = [self.grants[level] for level in names.lineage(queue) if level in self.grants]
        return max([self.role, *granted], key=_RANK.__getitem__)

    def has(self, role: Role, queue: str = "") -> bool:
        return _RANK[self.role_on(queue)] >= _RANK[role]

    def has_anywhere(self, role: Role) -> bool:
        return self.access(role).queues != ()

    def require_anywhere(self, role: Role, deed: str) -> None:
        """For a first refusal, before the input says which queue it is about."""
        if not self.has_anywhere(role):
            self.require_role(role, deed)

    def require_role(self, role: Role, deed: str, queue: str = "") -> None:
        """Without `queue`, the role must be cluster-wide."""
        if self.has(role, queue):
            return
        where = "" if not self.grants else f" on queue {queue}" if queue else " on the whole cluster"
        raise PermissionDenied(f"It takes the {role} role{where} to {deed}, and you have {self.role_on(queue)}.")

    def require_on_all(self, role: Role, deed: str, queues: Iterable[str]) -> None:
        for queue in sorted(queues):
            self.require_role(role, deed, queue)

    def require(self, role: Role, deed: str, app: str = "", queue: str = "") -> None:
        """Without `app`, the deed reaches every app, so a token that is held to some may not do it."""
        self.require_role(role, deed, queue)
        if self.apps and app not in self.apps:
            raise PermissionDenied(f"This token may not {deed}: it is held to {', '.join(self.apps)}.")


SYSTEM = Actor(User(), Role.OPERATOR)  # for what the scheduler submits, which was checked when it was saved


def actor_for(user: User, cap: str = Role.ADMIN, apps: Iterable[str] = ()) -> Actor:
    """The user as of now, through a token with the role `cap`.

    That role limits both the user's own and their teams'. As `member` it leaves the teams' whole, and nothing else.
    """
    if not user.is_active:  # for a bulk action that is under way
        return Actor(user, Role.MEMBER, tuple(apps), cap=cap)
    role = min(user.role, cap, key=_RANK.__getitem__)
    most = Role.OPERATOR if cap in (Role.MEMBER, Role.ADMIN) else cap
    grants: dict[str, str] = {}
    if _RANK[most] > _RANK[role]:
        for queue, granted in Grant.objects.filter(team__memberships__user=user).values_list("queue", "role"):
            if _RANK[given := min(granted, most, key=_RANK.__getitem__)] > _RANK[grants.get(queue, role)]:
                grants[queue] = given
    return Actor(user, role, tuple(apps), grants, cap)


def actor_of(request: HttpRequest) -> Actor:
    """Worked out once for each request."""
    asking: Any = request
    if "actor" not in vars(request):
        token = getattr(request, "auth", None)
        asking.actor = actor_for(asking.user, *((token.role, token.apps) if isinstance(token, Token) else ()))
    actor: Actor = asking.actor
    return actor
