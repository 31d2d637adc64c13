"""Duty: send a group's members once its driver is ready, and tell them who is gone."""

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


def tell(current: SchedulerPass, attempts: Collection[Attempt]) -> None:
    """All that there is to know, so any one message makes up for those that were lost."""
    members = [attempt for attempt in attempts if attempt.generation]
    if not members:
        return
    states = {}
    for job in Job.objects.filter(id__in={attempt.job_id for attempt in members}).only("group"):
        try:
            states[job.pk] = job.group_state
        except ValueError as error:
            current.blame(job.pk, error)
    for attempt in members:
        if (state := states.get(attempt.job_id)) and (state.news.gone or state.news.is_broken):
            current.publisher.to(attempt.worker, attempt.incarnation).groups[state.rendezvous] = state.news


def leave_lost_hosts(current: SchedulerPass, unplaceable: Sequence[Lane], nodes: Sequence[Node]) -> None:
    hosts = {lane.job: lane.host for lane in unplaceable if lane.host and not fleet.allowed(nodes, lane)}

    def write(changes: UnitOfWork, jobs: Sequence[int]) -> None:
        for job in jobs:
            leave_lost_host(changes, changes.jobs[job], hosts[job])

    current.change(list(hosts), int, write)
    current.unfinished |= bool(hosts)
