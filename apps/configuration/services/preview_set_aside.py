"""What an edit of the scheduling backoff would do to the jobs that no worker can take."""

from dataclasses import dataclass
from datetime import datetime

from apps.accounts.permissions import Access
from apps.common.read_only import read_only
from apps.jobs.models import Job
from apps.jobs.queries import backlog
from apps.jobs.queries.cluster import load_cluster
from apps.policies.queries import PolicyResolver
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling import misses, queues
from controlplane.core.scheduling.planner import is_placeable

SWITCH = "scheduling_backoff.enabled"
TIMING = ("scheduling_backoff.interval", "scheduling_backoff.missed_threshold")


@dataclass(slots=True)
class SetAsideEffect:
    """Counts of the waiting jobs that no worker can take, as far as the scheduler looks at them."""

    set_aside: int = 0
    released: int = 0
    retimed: int = 0

    @property
    def sentence(self) -> str:
        effects = (
            (self.set_aside, "would be set aside now and then, while a slot is free"),
            (self.released, "would no longer be set aside"),
            (self.retimed, "would be set aside at other times"),
        )
        said = [f"{format_count(count, 'job')} that no worker can take {what}." for count, what in effects if count]
        said = said or ["It applies to jobs that no worker can take, and changes nothing for any that wait now."]
        return " ".join(["Scheduling backoff:", *said, "A job still starts as soon as a worker can take it."])


@read_only()
def set_aside_effect(access: Access, today: PolicyResolver, proposed: PolicyResolver, now: datetime) -> SetAsideEffect:
    cluster, found = load_cluster(now).cluster, SetAsideEffect()
    lanes = [line.lane for line in backlog.lines() if not is_placeable(line.lane, cluster.nodes)][: misses.MOST_LANES]
    for lane in lanes:
        is_reached = not any(branch.paused for branch in queues.path(cluster.tree, lane.queue))
        front = backlog.in_lane(lane.key).values_list("job", flat=True)[: misses.jobs_in_each(len(lanes))]
        for job in Job.objects.filter(access.rows(), id__in=list(front)).only("queue", "app", "policy"):
            before, after = today.for_job(job, lane.queue), proposed.for_job(job, lane.queue)
            found.released += before[SWITCH] and not after[SWITCH]
            found.set_aside += is_reached and after[SWITCH] and not before[SWITCH]
            found.retimed += before[SWITCH] and after[SWITCH] and any(before[key] != after[key] for key in TIMING)
    return found
