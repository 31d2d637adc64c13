"""Group jobs: sends the members once their driver is ready, and tells them which members are gone."""

from collections.abc import Collection, Sequence

from apps.jobs.models import Attempt, Job
from apps.jobs.transitions.groups import leave_lost_host
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.scheduler import assignments
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.scheduling import fleet
from controlplane.core.scheduling.fleet import Node
from controlplane.core.scheduling.lanes import Lane


def send_withheld(current: SchedulerPass) -> None:
    withheld = Attempt.objects.filter(ended_at=None, withheld=True, stop="", job__awaits_driver=False)
    assignments.send(current, list(withheld))


def send_status(current: SchedulerPass, attempts: Collection[Attempt]) -> None:
    """Tell members who is gone. Each message has the whole status, so it makes up for any that were lost."""
    members = [attempt for attempt in attempts if attempt.generation]
    if not members:
        return
    states = {}
    for job in Job.objects.filter(id__in={attempt.job_id for attempt in members}).only("group"):
        try:
            states[job.pk] = job.group_state
        except ValueError as error:
            current.record_error(job.pk, error)
    for attempt in members:
        if (state := states.get(attempt.job_id)) and (state.news.gone or state.news.is_broken):
            current.publisher.orders_for(attempt.worker, attempt.incarnation).groups[state.rendezvous] = state.news


def leave_lost_hosts(current: SchedulerPass, unplaceable: Sequence[Lane], nodes: Sequence[Node]) -> None:
    """Restart the groups whose rank 0 must return to a host on which no worker can take it."""
    hosts = {lane.job: lane.host for lane in unplaceable if lane.host and not fleet.candidates_for(nodes, lane)}

    def write(changes: UnitOfWork, jobs: Sequence[int]) -> None:
        for job in jobs:
            leave_lost_host(changes, changes.jobs[job], hosts[job])

    current.change_jobs(list(hosts), int, write)
    current.has_more_work |= bool(hosts)
