"""The policy edits and app versions that may explain a turn in a chart."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from apps.accounts.permissions import Access
from apps.catalog.models import Definition
from apps.catalog.permissions import apps_within
from apps.catalog.queries import default_queues, with_changes
from apps.common.lookups import in_subtree
from apps.common.slots import slot_of
from apps.configuration.queries import visible_revisions
from apps.history.queries import of_queue
from apps.trends.queries.selection import Period, Subject
from apps.usage.models import Usage
from controlplane.core.parsing.units import DAY
from controlplane.core.policy.diff import describe
from controlplane.core.policy.resolution import scopes_for

MOST = 30


class Change(NamedTuple):
    at: datetime
    kind: str  # policy or version
    name: str  # the policy's scope, or the app
    number: int  # of the revision or the version
    author: str
    summary: str

    @property
    def title(self) -> str:
        return self.name if self.kind == "policy" else f"version {self.number} of {self.name}"

    @property
    def verb(self) -> str:
        return "changed" if self.kind == "policy" else "made"

    @property
    def sentence(self) -> str:
        return f"{self.author} {self.verb} {self.title}: {self.summary[:120]}{'…' * (len(self.summary) > 120)}"


def changes(access: Access, period: Period, subject: Subject | None = None) -> list[Change]:
    """The newest `MOST`, newest first. Without a subject, all that the reader may see."""
    of_scopes, of_apps = _bearing_on(subject, period) if subject else (Q(), Q())
    during = Q(created_at__gte=period.start) & (Q() if period.is_live else Q(created_at__lt=period.end))
    edits = visible_revisions(access).filter(during, of_scopes).select_related("policy")
    found = [
        Change(e.created_at, "policy", e.policy.scope, e.number, e.author, "; ".join(describe(e.before, e.after)))
        for e in edits.order_by("-created_at", "-id")[:MOST]
    ]
    new = Definition.objects.filter(during, of_apps, number__gt=1).order_by("-created_at", "-id")
    new = new if access.is_everything else new.filter(app_name__in=apps_within(access).values("name"))
    for each, differences in with_changes(list(new[:MOST])):
        fields = ", ".join(difference.field for difference in differences)
        found.append(Change(each.created_at, "version", each.app_name, each.number or 0, each.author, fields))
    return sorted(found, key=lambda change: change.at, reverse=True)[:MOST]


def _bearing_on(subject: Subject, period: Period) -> tuple[Q, Q]:
    """The scopes that its jobs inherit from, and the apps that they run."""
    ran = Usage.objects.filter(subject.access.rows("job_queue", app=None), span=DAY)
    ran = ran.filter(slot__range=(slot_of(period.start, DAY), period.end))
    if subject.kind == "app":
        queues = {*ran.filter(app=subject.name).values_list("job_queue", flat=True).distinct()}
        queues |= {*default_queues([subject.name]).values()}
        scopes = {scope for queue in queues for scope in scopes_for(queue, subject.name)}
        return Q(policy__scope__in=scopes), Q(app_name=subject.name)
    apps = set(ran.filter(of_queue(subject.name)).values_list("app", flat=True).distinct())
    scopes = {*scopes_for(subject.name), *(f"app:{app}" for app in apps)}
    return Q(policy__scope__in=scopes) | in_subtree(subject.scope, "policy__scope"), Q(app_name__in=apps)
