"""Causes of failure, with their counts and trends."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Sum

from apps.accounts.permissions import Access, Actor
from apps.catalog.models import App, Definition
from apps.common.slots import slot_of
from apps.failures.models import Cause, Sighting, Tally
from apps.failures.queries.selection import Selection
from apps.jobs.models import State
from apps.jobs.queries import logs
from controlplane.core.failures import causes
from controlplane.core.failures.masking import codes_in
from controlplane.core.policy import rules

MOST_LISTED = 100
_BUCKETS = 24
_SAMPLED = 200


@dataclass(slots=True)
class Summary:
    """One cause of failure, with its counts in the selected window."""

    cause: Cause
    count: int = 0
    trend: list[int] = field(default_factory=list)
    by_worker: Counter[str] = field(default_factory=Counter)
    by_version: Counter[int] = field(default_factory=Counter)  # 0 stands for none
    latest_version: int | None = None
    has_earlier_versions: bool = False  # it has happened under a version that runs otherwise than the latest
    new_versions: set[int] = field(default_factory=set)  # the positions in `trend` at which the app got one

    @property
    def workers(self) -> list[dict[str, Any]]:
        return [{"name": name, "count": count} for name, count in self.by_worker.most_common()]

    @property
    def versions(self) -> list[dict[str, Any]]:
        """The newest first."""
        counts = sorted(self.by_version.items(), reverse=True)
        return [{"number": number or None, "count": count} for number, count in counts]


def visible_causes(actor: Actor) -> QuerySet[Cause]:
    access = actor.access()
    found = Cause.objects.filter(access.rows(queue=None))
    own = Sighting.objects.filter(access.rows(app=None), cause=OuterRef("pk"))
    return found if access.queues is None else found.filter(Exists(own))


def _as_seen(ids: Collection[int], access: Access) -> dict[int, Cause]:
    """With the times and the sample of the reader's own jobs, and without the causes that they never had."""
    stored = Cause.objects.in_bulk(ids)
    if access.queues is None:
        return stored
    seen: dict[int, Cause] = {}
    for own in Sighting.objects.filter(access.rows(app=None), cause__in=ids).order_by("last_seen"):
        cause = stored[own.cause_id]
        cause.first_seen = min(own.first_seen, cause.first_seen) if cause.pk in seen else own.first_seen
        cause.last_seen, cause.sample, seen[cause.pk] = own.last_seen, own.sample, cause
    return seen


def _tallies(selection: Selection) -> QuerySet[Tally]:
    return Tally.objects.filter(selection.condition("cause__app"), selection.window.slots, count__gt=0)


def count_failures(selection: Selection, cause: int | None = None) -> int:
    """The failed attempts of one cause, or of all, listed or not."""
    tallies = _tallies(selection).filter(cause=cause) if cause else _tallies(selection)
    return int(tallies.aggregate(total=Sum("count"))["total"] or 0)


def summaries(selection: Selection, only: Cause | None = None, most: int = MOST_LISTED) -> list[Summary]:
    """The most frequent first."""
    tallies = _tallies(selection)
    totals = (tallies.filter(cause=only) if only else tallies).values_list("cause").annotate(total=Sum("count"))
    counts = {only.pk: 0} if only else {}
    counts |= dict(totals.order_by("-total", "cause")[:most])
    stored = _as_seen(counts, selection.access)
    found = {pk: Summary(stored[pk], count, [0] * _BUCKETS) for pk, count in counts.items() if pk in stored}
    listed = tallies.filter(cause__in=found)
    for cause, worker, version, count in listed.values_list("cause", "worker", "version").annotate(total=Sum("count")):
        found[cause].by_worker[worker] += count
        found[cause].by_version[version] += count
    for cause, slot, count in listed.values_list("cause", "slot").annotate(total=Sum("count")):
        found[cause].trend[_bucket(selection, slot)] += count
    _add_versions(selection, list(found.values()))
    return list(found.values())


def _bucket(selection: Selection, at: datetime) -> int:
    share = (at - selection.start) / (selection.now - selection.start) if selection.now > at else 1
    return min(_BUCKETS - 1, int(share * _BUCKETS))


def _add_versions(selection: Selection, found: list[Summary]) -> None:
    apps = {summary.cause.app for summary in found}
    seen = {number for summary in found for number in summary.by_version}
    latest = App.objects.filter(name__in=apps).values("definition")
    wanted = Q(number__in=seen) | Q(created_at__gte=selection.start) | Q(id__in=latest)
    by_app: dict[str, list[Definition]] = {}
    for version in Definition.objects.filter(wanted, app_name__in=apps).defer("spec").order_by("number"):
        by_app.setdefault(version.app_name, []).append(version)
    for summary in found:
        if versions := by_app.get(summary.cause.app):
            summary.latest_version = versions[-1].number
            digests = {each.digest for each in versions if each.number in summary.by_version}
            is_unknown = 0 in summary.by_version and summary.latest_version != 1
            summary.has_earlier_versions = is_unknown or bool(digests - {versions[-1].digest})
            new = [each.created_at for each in versions if each.number != 1 and each.created_at >= selection.start]
            summary.new_versions = {_bucket(selection, slot_of(at, selection.window.span)) for at in new}


def draft_rule(cause: Cause, access: Access) -> dict[str, Any]:
    """It reruns for free if retries have cured this cause, and else fails at once."""
    attempts = cause.attempts.filter(access.rows("job__queue", app=None))
    latest = list(attempts.annotate(task_state=F("task__state")).order_by("-id")[:_SAMPLED])
    cured = any(attempt.task_state == State.SUCCEEDED for attempt in latest)
    sample = next(iter(logs.tails(latest[:1], rules.OUTPUT_SEARCHED).values()), ())
    return conditions_for(cause, sample) | {"action": "retry_free" if cured else "fail"}


def conditions_for(cause: Cause, sample: tuple[bytes, ...]) -> dict[str, Any]:
    """Of a rule that matches it. `sample` is the output of one of its attempts."""
    if cause.exception:
        # A cause that was stored without its codes has failures of all of them.
        codes = codes_in(cause.sample["message"]) if cause.line.endswith(")") else []
        return causes.draft_exception_rule(cause.exception, codes, sample)
    sample = sample or (cause.sample["line"].encode(),)  # retention has deleted its logs
    return causes.draft_rule(cause.outcome, cause.exit_code, cause.signal, cause.line, sample)
