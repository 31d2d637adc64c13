"""Chooses a probe: the one task that tests whether a quarantined worker or a tripped queue works again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec
from msgspec.structs import replace as changed

from apps.jobs.models import Attempt
from apps.jobs.queries import backlog
from apps.jobs.queries.cluster import ClusterSnapshot
from apps.queues.models import Breaker
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.workers.models import Quarantine
from controlplane.core.failures.retry import Budgets, has_retry_left
from controlplane.core.scheduling import fleet
from controlplane.core.scheduling.planner import Cluster, LaneTasks, Placement, is_placeable, plan
from controlplane.core.scheduling.shares import ShareBalances

_LANES = 20
_TASKS_IN_A_LANE = 50


@dataclass(frozen=True, slots=True)
class Probe:
    """A test attempt to start: its placement, what it tests, and how to record that it has started."""

    placement: Placement
    of_what: str
    record: Callable[[Sequence[Attempt]], None]  # in the transaction that assigns it


def due_probes(current: SchedulerPass, snapshot: ClusterSnapshot, lines: Sequence[LaneTasks]) -> Iterator[Probe]:
    cluster = snapshot.cluster
    for breaker in snapshot.breakers:
        if not breaker.allowed and breaker.until <= current.now:
            own = [line for line in lines if line.lane.queue == breaker.queue_id]
            if placement := _place(current, own, replace(cluster, gates={})):
                yield Probe(placement, f"the breaker of {breaker.queue_id}", partial(_record_breaker_probe, breaker))
    nodes = {node.name: node for node in cluster.nodes}
    for row in snapshot.quarantines:
        if row.wants_probe(current.now) and (node := nodes.get(row.worker.name)):
            node = changed(node, quarantined_for=frozenset())
            everyone = list((nodes | {node.name: node}).values())
            own = [
                line
                for line in lines
                if line.lane.app == row.app
                and not line.lane.company
                and node in fleet.candidates_for(everyone, line.lane)
                if line.lane.queue not in cluster.gates
            ]
            if placement := _place(current, own, replace(cluster, nodes=[node])):
                why = "where the app kept failing" if row.state == row.State.SUSPECTED else "which was in quarantine"
                yield Probe(placement, f"{node.name}, {why}", partial(_record_worker_probe, row))


def _place(current: SchedulerPass, lines: Sequence[LaneTasks], cluster: Cluster) -> Placement | None:
    """A task with a retry to spare if there is one, and not always the same: that one may be what is broken."""
    if not any(node.free.slots > 0 and not node.unavailable for node in cluster.nodes):
        return None
    options = []
    for line in [line for line in lines if is_placeable(line.lane, cluster.nodes)][:_LANES]:
        ranked = []
        halves = (backlog.in_lane(line.lane.key, parked).select_related("job") for parked in (False, True))
        for task in (task for half in halves for task in half[:_TASKS_IN_A_LANE]):
            try:
                spent = msgspec.convert(task.spent, Budgets)
                spare = task.job.behaviour.runs_until_stopped or has_retry_left(
                    spent, current.resolver.for_job(task.job)
                )
                ranked.append(((not spare, spent.probes), LaneTasks(line.lane, backlog.as_candidate(task))))
            except Exception as error:
                current.record_error(task.job_id, error)
        options += sorted(ranked, key=lambda option: option[0])[:1]
    for _, line in sorted(options, key=lambda option: option[0]):
        if placements := plan([line], cluster, ShareBalances(), current.now.timestamp(), 1).placements:
            return placements[0]
    return None


def _record_breaker_probe(breaker: Breaker, attempts: Sequence[Attempt]) -> None:
    Breaker.objects.filter(id=breaker.pk).update(allowed=1, trials_after=min(attempt.pk for attempt in attempts) - 1)


def _record_worker_probe(row: Quarantine, attempts: Sequence[Attempt]) -> None:
    state = row.state if row.state == row.State.SUSPECTED else row.State.PROBING
    Quarantine.objects.filter(id=row.pk).update(state=state, probe=attempts[0].pk)
