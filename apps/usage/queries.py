"""Usage over a window of time, from the roll-ups and from the attempts that still run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, Sum

from apps.accounts.permissions import Access
from apps.common.lookups import in_subtree
from apps.common.slots import slot_of
from apps.jobs.models import Attempt
from apps.usage.models import HOURS_KEPT, Usage
from controlplane.core.parsing.units import DAY, HOUR

DIMENSIONS = ("queue", "app", "user")


class Amounts(NamedTuple):
    attempts: int = 0
    failed_attempts: int = 0
    run_seconds: float = 0
    cpu_seconds: float = 0
    lost_seconds: float = 0

    @property
    def lost_percent(self) -> int:
        return round(100 * self.lost_seconds / self.run_seconds) if self.run_seconds else 0


def total(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True, slots=True)
class Scope:
    """A window whose ends are those of stored slots, and whose usage is asked for."""

    access: Access
    since: datetime
    until: datetime
    queue: str = ""
    apps: tuple[str, ...] | None = None
    user: str = ""

    @property
    def condition(self) -> Q:
        """For roll-ups and attempts alike: both have a queue and an app."""
        return (in_subtree(self.queue) if self.queue else Q()) & (Q() if self.apps is None else Q(app__in=self.apps))


def widened(since: datetime, until: datetime, now: datetime) -> tuple[datetime, datetime]:
    """To whole hours, or to whole days where the hours are no longer kept."""
    first, last = (HOUR if moment > now - HOURS_KEPT + timedelta(days=1) else DAY for moment in (since, until))
    return slot_of(since, first), _rounded_up(until, last)


def _rounded_up(moment: datetime, span: int) -> datetime:
    return slot_of(moment + timedelta(seconds=span, microseconds=-1), span)


def charged_to(schedule: str, username: str | None) -> str:
    return f"schedule {schedule}" if schedule else username or ""


def usage_by(by: Sequence[str], scope: Scope, now: datetime) -> dict[tuple[str, ...], Amounts]:
    """By the values of some `DIMENSIONS`, with the longest run time first."""
    stored = Usage.objects.filter(_slots(scope), scope.condition, Q(user=scope.user) if scope.user else Q())
    stored = stored.filter(scope.access.rows("job_queue", app=None))
    parts: dict[tuple[str, ...], list[Amounts]] = {}
    for row in stored.values_list(*by).annotate(*(Sum(name) for name in Amounts._fields)):
        parts[row[: len(by)]] = [Amounts(*row[len(by) :])]
    for account, seconds in _still_running(scope, now):
        parts.setdefault(tuple(account[name] for name in by), []).append(Amounts(run_seconds=seconds))
    found = {key: total(own) for key, own in parts.items()}
    return dict(sorted(found.items(), key=lambda row: (-row[1].run_seconds, row[0])))


def _slots(scope: Scope) -> Q:
    """Whole days, and the hours before and after them."""
    first_day, last_day = _rounded_up(scope.since, DAY), slot_of(scope.until, DAY)
    if first_day >= last_day:
        return Q(span=HOUR, slot__gte=scope.since, slot__lt=scope.until)
    ranges = ((HOUR, scope.since, first_day), (DAY, first_day, last_day), (HOUR, last_day, scope.until))
    return Q(*(Q(span=span, slot__gte=start, slot__lt=end) for span, start, end in ranges), _connector=Q.OR)


def _still_running(scope: Scope, now: datetime) -> Iterator[tuple[dict[str, str], float]]:
    """Or a service would count for nothing until it stops."""
    live = Attempt.objects.filter(scope.condition, ended_at=None, started_at__lt=scope.until)
    live = live.filter(scope.access.rows("job__queue", app=None))
    for queue, app, schedule, owner, start in live.values_list(
        "queue", "app", "job__schedule", "job__owner__username", "started_at"
    ):
        assert start
        user, seconds = charged_to(schedule, owner), (min(now, scope.until) - max(start, scope.since)).total_seconds()
        if seconds > 0 and scope.user in ("", user):
            yield {"queue": queue, "app": app, "user": user}, seconds
