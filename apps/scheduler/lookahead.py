"""Lookahead, or prefetching: sends workers more short tasks than they have slots, so that they do not idle."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec.structs import replace as changed

from apps.jobs.models import Attempt, Job
from apps.jobs.queries.cluster import ClusterSnapshot
from apps.jobs.sql import rows
from apps.jobs.transitions.start import may_go_ahead
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.outcomes import Outcome
from controlplane.core.scheduling import fleet, queues
from controlplane.core.scheduling.lanes import Lane
from controlplane.core.scheduling.lookahead import AppTimings, suits_lane
from controlplane.core.scheduling.planner import Cluster, LaneTasks, Placement


class LookaheadController:
    """Learns how long each app's attempts take, and from that how many extra tasks each worker may be sent.

    It recalls those that have not started when they should no longer run there or more urgent work waits.
    """

    def __init__(self) -> None:
        self._paces: dict[str, AppTimings] = defaultdict(AppTimings)
        self._lowest_priority: dict[str, int] = {}  # of what each worker holds ahead

    def record_durations(self, current: SchedulerPass) -> None:
        for attempt in current.ended:
            if attempt.started_at and attempt.ended_at and attempt.outcome != Outcome.LOST:
                seconds = (attempt.ended_at - attempt.started_at).total_seconds()
                self._paces[attempt.app].note(attempt.worker, seconds, attempt.has_failed)
            elif attempt.outcome in (Outcome.LOST, Outcome.STOPPED):  # a program that kills workers must be charged
                self._paces.pop(attempt.app, None)
        for app in current.handed_back:
            self._paces.pop(app, None)

    def add_extra_slots(
        self, current: SchedulerPass, cluster: Cluster, lines: Sequence[LaneTasks], limited: Mapping[str, int]
    ) -> Cluster:
        """A worker gets extra slots only if all that waits for it may use them. Else the rest would never find one.

        An attempt of an app with a rate limit may use one without being marked as ahead, so that the worker starts it
        next. That keeps its spacing only while the worker has no more of them than slots.
        """
        ready = [line for line in lines if _may_start(line, cluster)]
        rates = cluster.app_rates
        short = [line for line in ready if line.lane.app in self._paces and self._paces[line.lane.app].depth]
        if all(line.lane.app in rates for line in short):
            return cluster
        paced = [line for line in ready if line.lane.app in rates]
        jobs = {job.pk: job for job in rows.by_id(Job, [line.first.job for line in (*short, *paced)])}
        turns: dict[str, dict[str, int]] = defaultdict(dict)  # by worker and app
        depths: dict[str, list[int]] = defaultdict(list)
        for line in ready:
            lane, trusted = line.lane, set()
            if (job := jobs.get(line.first.job)) and self._suits(current, cluster, line, job):
                if lane.app in rates:
                    for node in fleet.candidates_for(cluster.nodes, lane):
                        turns[node.name][lane.app] = rates.allowance(lane.app)
                    continue
                peers = fleet.not_quarantined(fleet.capable(cluster.nodes, lane), lane)
                trusted = set(self._paces[lane.app].trusted([node.name for node in peers]))
            for node in fleet.candidates_for(cluster.nodes, lane):
                is_open = node.name in trusted and node.offer.takes_ahead and lane.app not in node.quarantined_for
                depths[node.name].append(self._paces[lane.app].depth if is_open else 0)
            if lane.company:
                depths |= {node.name: [0] for node in fleet.capable(cluster.nodes, lane.of_members)}
        for node in cluster.nodes:
            if node.name in turns and limited[node.name] + sum(turns[node.name].values()) > node.offer.slots:
                depths[node.name] = [0]
        more = {node.name: node.offer.slots * min(depths[node.name], default=0) for node in cluster.nodes}
        nodes = [
            changed(n, free=changed(n.free, slots=n.free.slots + more[n.name]), ahead=more[n.name])
            for n in cluster.nodes
        ]
        return replace(cluster, nodes=nodes)

    def _suits(self, current: SchedulerPass, cluster: Cluster, line: LaneTasks, job: Job) -> bool:
        branches, queue = queues.path(cluster.tree, line.lane.queue), line.lane.queue
        try:
            is_plain = suits_lane(line.lane, branches, current.resolver.inherited(queue, ""))
            return is_plain and may_go_ahead(job, current.resolver.for_job(job))
        except (AttributeError, TypeError):  # a spoiled row is dealt with when it is assigned
            return False

    def mark_ahead(self, placements: Sequence[Placement], cluster: Cluster) -> list[Placement]:
        """Mark the placements that exceed a worker's real slots as sent ahead."""
        free = Counter({node.name: node.free.slots for node in cluster.nodes})
        marked = []
        for placement in placements:
            is_ahead = free[placement.worker] <= 0 and placement.lane.app not in cluster.app_rates
            marked.append(changed(placement, is_ahead=True) if is_ahead else placement)
            free[placement.worker] -= 1
            for seat in placement.company:
                free[seat.worker] -= 1
        return marked

    def record_sent(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            if attempt.is_ahead:
                lowest = self._lowest_priority.get(attempt.worker, attempt.job.priority)
                self._lowest_priority[attempt.worker] = min(lowest, attempt.job.priority)

    def queued_seconds(self, sent: Sequence[Attempt]) -> float:
        """For how many seconds the workers that were sent these can go on without more."""
        return min((self._paces[app].in_hand for app in {a.app for a in sent if a.is_ahead}), default=0)

    def recall(self, current: SchedulerPass, snapshot: ClusterSnapshot, lines: Sequence[LaneTasks]) -> None:
        """Ask for unstarted attempts back when they are paused, limited, overtaken or barred from their worker."""
        cluster = snapshot.cluster
        self._lowest_priority = {name: low for name, low in self._lowest_priority.items() if name in snapshot.ahead}
        for node in cluster.nodes:
            if held := snapshot.ahead.get(node.name):
                is_paused = any(branch.paused for queue, _ in held for branch in queues.path(cluster.tree, queue))
                is_overtaken = any(
                    line.first.priority > self._lowest_priority.get(node.name, line.first.priority)
                    and any(queue == line.lane.queue for queue, _ in held)
                    and node.could_run(line.lane)
                    and line.lane.app not in cluster.app_rates
                    and _may_start(line, cluster)
                    for line in lines
                )
                is_barred = any(app in node.quarantined_for or app in cluster.app_rates for _, app in held)
                is_barred |= any(node.why_barred(Lane(queue, app=app)) for queue, app in held if node.barred_by)
                if node.unavailable or is_paused or is_overtaken or is_barred:
                    current.publisher.orders_for(node.name, snapshot.workers[node.name].incarnation).recall = True


def _may_start(line: LaneTasks, cluster: Cluster) -> bool:
    is_barred = any(branch.obstacle() for branch in queues.path(cluster.tree, line.lane.queue))
    is_full = line.lane.job and not line.first.has_room(cluster.running_by_job.get(line.first.job, 0))
    return not (is_barred or is_full or cluster.app_rates.blocking(line.lane))
