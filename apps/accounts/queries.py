from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet

from apps.accounts.models import Membership, Role, Team, Token, User
from apps.accounts.permissions import Actor
from apps.audit.models import Entry


def visible_teams(actor: Actor) -> QuerySet[Team]:
    """With their members and grants. Someone with no cluster-wide role sees only their own."""
    memberships = Membership.objects.select_related("user").annotate(
        has_token=Exists(Token.objects.filter(user=OuterRef("user")))
    )
    teams = Team.objects.prefetch_related("grants", Prefetch("memberships", memberships))
    if actor.access().is_everything:
        return teams
    return teams.filter(id__in=actor.user.memberships.values("team"))


def team_warnings(team: Team) -> list[str]:
    """For a team from `visible_teams`."""
    found = {}
    for membership in sorted(team.memberships.all(), key=str):
        user = membership.user
        if user.role not in (Role.MEMBER, Role.ADMIN):
            advice = "Give them the role member to hold them to their teams."
            found[user] = f"{user} is a cluster-wide {user.role}, and so sees every team's jobs. {advice}"
        elif not (user.has_usable_password() or user.last_login or getattr(membership, "has_token", False)):
            found[user] = f"{user} has never signed in, and has no password or token yet."
    return list(found.values()) + ([] if team.grants.all() else ["It has no grant, so it gives its members nothing."])


def visible_entries(actor: Actor) -> QuerySet[Entry]:
    """Of the audit log. A member sees those of their queues, and their own."""
    actor.require(Role.MEMBER, "read the audit log")
    # Not through the `member` token of someone who has done more than it may see.
    own = _made_by(actor.user) if actor.user.role == Role.MEMBER else Q()
    return Entry.objects.filter(actor.access().rows(app=None) | own)


def _made_by(user: User) -> Q:
    """Since they have had their name: a user who was deleted or renamed may have had it before."""
    renamed = Entry.objects.filter(queue="", action="user.change", after__name=user.username).order_by("-id")
    since = renamed.values_list("id", flat=True).first() or 0
    return Q(user=user.username, at__gte=user.date_joined, id__gt=since)
