"""Scheduling backoff: sets a job aside for a while when no worker could take it several times in a row.

Only the jobs at the front of each lane are counted, so the cost does not grow with the jobs behind them.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from apps.jobs.models import Job
from apps.jobs.queries import backlog
from apps.jobs.transitions.scheduling_backoff import SetAside, set_aside
from apps.policies.queries import PolicyResolver
from apps.scheduler.parking import MOST_UNPLACEABLE
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.policy.resolution import Policy
from controlplane.core.scheduling.lanes import Lane
from controlplane.core.scheduling.misses import Misses, after_visit, jobs_in_each
from controlplane.core.scheduling.planner import Cluster
from controlplane.core.scheduling.waiting import as_seen, why_unplaceable

_REREAD_AFTER = timedelta(seconds=1)


@dataclass(slots=True)
class _JobMisses:
    """A job whose misses are being counted, and the end of its backoff as it is stored."""

    policy: Policy
    recorded_until: datetime | None
    misses: Misses


@dataclass(slots=True)
class _LaneFront:
    """The cached first jobs of a lane that no worker could take."""

    read_at: datetime
    resolver: PolicyResolver
    jobs: dict[int, _JobMisses]


class UnplaceableJobBackoff:
    """After each plan, counts a miss for the jobs that no worker could take, and begins or ends their backoff."""

    def __init__(self) -> None:
        self._fronts: dict[str, _LaneFront] = {}

    def misses_of(self, job_id: int) -> Misses:
        return next((front.jobs[job_id].misses for front in self._fronts.values() if job_id in front.jobs), Misses())

    def update(self, current: SchedulerPass, unplaceable: list[Lane], missed: set[str], cluster: Cluster) -> None:
        lanes = unplaceable[:MOST_UNPLACEABLE]
        earlier, self._fronts = self._fronts, {}
        news: dict[int, SetAside] = {}
        for lane in lanes:
            front = earlier.pop(lane.key, None)
            if front is None or front.resolver is not current.resolver or current.now - front.read_at > _REREAD_AFTER:
                front = _read_front(current, lane, jobs_in_each(len(lanes)), front)
            self._fronts[lane.key] = front
            news |= (own := _count_misses(current.now, front, lane, lane.key in missed, cluster))
            current.set_aside_in += [lane.queue for item in own.values() if item.began]
        # What is left has gone, or has found a worker, which frees it at once.
        for front in earlier.values():
            news |= {job: SetAside(None) for job, watched in front.jobs.items() if watched.recorded_until}
        current.change_jobs(list(news), int, lambda changes, _: set_aside(changes, news))


def _read_front(current: SchedulerPass, lane: Lane, depth: int, earlier: _LaneFront | None) -> _LaneFront:
    ids = backlog.in_lane(lane.key).values_list("job", flat=True)[:depth]
    jobs = {}
    for job in Job.objects.filter(id__in=list(ids)).only("queue", "app", "policy", "set_aside_until"):
        try:
            policy = current.resolver.for_job(job, lane.queue)
        except (AttributeError, TypeError) as error:
            current.record_error(job.pk, error)
            continue
        if policy["scheduling_backoff.enabled"] or job.set_aside_until:
            known = earlier.jobs.get(job.pk) if earlier else None
            jobs[job.pk] = _JobMisses(policy, job.set_aside_until, known.misses if known else Misses())
    return _LaneFront(current.now, current.resolver, jobs)


def _count_misses(now: datetime, front: _LaneFront, lane: Lane, missed: bool, cluster: Cluster) -> dict[int, SetAside]:
    news = {}
    why = ""
    for job, watched in front.jobs.items():
        before = watched.misses
        if missed or not watched.policy["scheduling_backoff.enabled"]:
            watched.misses = after_visit(before, watched.policy, now.timestamp())
        seconds = watched.misses.backoff_until(watched.policy)
        until = None if seconds is None else datetime.fromtimestamp(seconds, UTC)
        # A backoff that has run out needs no write to say so.
        if until != watched.recorded_until and (until or (watched.recorded_until and watched.recorded_until > now)):
            # It is stored, for all who may see the job.
            why = why or why_unplaceable(lane, as_seen(cluster.nodes, lane, lambda _: False)).message
            began = watched.misses.backoff_since not in (None, before.backoff_since)
            news[job] = SetAside(until, began, watched.policy["scheduling_backoff.interval"], why)
            watched.recorded_until = until
    return news
