"""Serves the requests that workers make for their projects: to declare tasks, take messages and revoke them.

Each is answered once it is committed, and may arrive again.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from apps.catalog.services import apps_for_tasks, follow_declared_rates, task_spec
from apps.jobs.models import Attempt, Revocation
from apps.jobs.services import intake
from apps.jobs.services.intake import Arrival
from apps.jobs.sql import messages
from apps.jobs.transitions import expiry
from apps.queues.services import ensure_project_queues
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.commands.functions import read_task_name
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import BadValue
from controlplane.core.parsing.values import storable
from controlplane.core.scheduling.fleet import PROJECT_LABELS
from controlplane.wire.messages import Answer, Update
from controlplane.wire.projects import Declare, ProjectRequest, Revoke, Take

logger = logging.getLogger(__name__)

Kind = TypeVar("Kind", bound=ProjectRequest)

# A pass takes no further request once it has this much, so that dispatch keeps its turn in a flood.
_DELIVERIES_IN_A_PASS = 1000
_BYTES_IN_A_PASS = 8 * 2**20
_TAKEN_WITHIN = timedelta(seconds=1.5)  # soon after that, the worker gives the messages back to the broker
_REVOKED_TOGETHER = 2000


@dataclass(frozen=True, eq=False)
class Asked(Generic[Kind]):
    """A request, and whom to answer."""

    worker: str
    incarnation: str
    serial: int
    request: Kind
    at: datetime

    def answer(self, current: SchedulerPass, answer: Answer) -> None:
        current.publisher.orders_for(self.worker, self.incarnation).answers[self.serial] = answer


def asked_for(kind: type[Kind], updates: Sequence[Update], now: datetime) -> Iterator[Asked[Kind]]:
    for update in updates:
        for serial, request in update.requests.items():
            if isinstance(request, kind):
                yield Asked(update.worker, update.incarnation, serial, request, now)


class ProjectRequests:
    """Answers them, and holds the Takes for which a pass had no time."""

    def __init__(self) -> None:
        self._takes: list[Asked[Take]] = []

    def answer(self, current: SchedulerPass, updates: Sequence[Update]) -> None:
        _declare(current, list(asked_for(Declare, updates, current.now)))
        self._takes += asked_for(Take, updates, current.now)
        _take(current, self._next_takes(current.now))
        current.has_more_work |= bool(self._takes)
        _revoke(current, list(asked_for(Revoke, updates, current.now)))

    def _next_takes(self, now: datetime) -> list[Asked[Take]]:
        waiting, self._takes = [asked for asked in self._takes if now - asked.at < _TAKEN_WITHIN], []
        chosen, count, size = [], 0, 0
        for asked in waiting:
            if count < _DELIVERIES_IN_A_PASS and size < _BYTES_IN_A_PASS:
                chosen.append(asked)
                count += len(asked.request.deliveries)
                size += sum(len(delivery.envelope) for delivery in asked.request.deliveries)
            else:
                self._takes.append(asked)
        return chosen


def _declare(current: SchedulerPass, requests: Sequence[Asked[Declare]]) -> None:
    for asked in requests:
        if asked.request.runs not in PROJECT_LABELS:
            asked.answer(current, Answer("The server does not know this kind of project. Upgrade Mulligan there."))
        elif current.writer.commit([asked], lambda batch: _make_apps(batch[0]), lambda _: None, current.now):
            asked.answer(current, Answer())
        else:
            asked.answer(current, Answer("The project's tasks could not be stored. See the scheduler's log."))


def _make_apps(asked: Asked[Declare]) -> None:
    request, by, specs = asked.request, f"worker {asked.worker}", {}
    for name, task in request.tasks.items():
        try:
            if not (request.runs == "celery" and name.startswith("celery.")):  # these get an app when they are used
                specs[name] = task_spec(request.runs, read_task_name(name), task.queue, task.description)
        except BadValue as error:
            logger.warning("A task of worker %s gets no app. %s", asked.worker, error)
    ensure_project_queues(by, {names.queue_for(queue) for queue in request.queues})
    apps = apps_for_tasks(by, specs)
    if request.runs == "celery":
        follow_declared_rates(by, {app.name: request.tasks[name].rate_limit for name, app in apps.items()})


def _take(current: SchedulerPass, requests: Sequence[Asked[Take]]) -> None:
    """All in one transaction. A delivery that raises stays in the broker, and the others are taken without it."""
    if not requests:
        return
    arrivals = {asked: _arrivals(asked) for asked in requests}
    queues = {names.queue_for(queue) for asked in requests for queue in asked.request.queues}

    def write(batch: Sequence[Arrival | None]) -> intake.Taken:
        return intake.take(list(filter(None, batch)), queues, current.now, current.resolver)

    # None makes a transaction, and so an answer about room, even if no delivery has come or can be stored.
    everything = [*(arrival for own in arrivals.values() for arrival in own), None]
    if not (committed := current.writer.commit(everything, write, lambda _: None, current.now)):
        return
    done = {arrival for batch, taken in committed for arrival in set(batch).difference(taken.left)}
    room = committed[-1][1].room
    for asked, own in arrivals.items():
        left = [position for position, arrival in enumerate(own) if arrival not in done]
        limits = {
            queue: most for queue in asked.request.queues if (most := room.of(names.queue_for(queue))) is not None
        }
        asked.answer(current, Answer(left=left, room=limits))


def _arrivals(asked: Asked[Take]) -> list[Arrival]:
    broker, request = storable(asked.request.broker), f"{asked.incarnation}:{asked.serial}"
    return [
        Arrival(delivery, broker, asked.worker, delivery.tag or f"{request}:{position}")
        for position, delivery in enumerate(map(intake.cleaned, asked.request.deliveries))
    ]


def _revoke(current: SchedulerPass, requests: Sequence[Asked[Revoke]]) -> None:
    """Every worker of a broker forwards the same revoke, so those that are alike are carried out once."""
    alike: dict[tuple[str, bool], list[Asked[Revoke]]] = {}
    for asked in requests:
        alike.setdefault((storable(asked.request.broker), asked.request.terminate), []).append(asked)
    for (broker, terminate), own in alike.items():
        ids = {intake.clean_id(each) for asked in own for each in asked.request.ids} - {""}
        known = [message for message in messages.with_ids(ids) if message.broker == broker]
        jobs = [message.job for message in known if message.is_unfinished]
        if _remember(current, broker, sorted(ids)) and _revoke_jobs(current, jobs, terminate):
            found = {message.celery_id for message in known}
            for asked in own:
                unknown = [each for each in asked.request.ids if intake.clean_id(each) not in found]
                asked.answer(current, Answer(unknown=unknown))


def _remember(current: SchedulerPass, broker: str, ids: Sequence[str]) -> bool:
    """Also the ids that have a job, since `replace` passes an id on to another message."""

    def write() -> None:
        for first in range(0, len(ids), _REVOKED_TOGETHER):
            some = ids[first : first + _REVOKED_TOGETHER]
            Revocation.objects.filter(broker=broker, celery_id__in=some).delete()
            Revocation.objects.bulk_create(
                Revocation(celery_id=one, broker=broker, created_at=current.now) for one in some
            )

    return current.write(write)


def _revoke_jobs(current: SchedulerPass, jobs: Sequence[int], terminate: bool) -> bool:
    """False if one of them is locked, so that the request must be repeated."""
    for first in range(0, len(jobs), _REVOKED_TOGETHER):
        some = jobs[first : first + _REVOKED_TOGETHER]
        current.change_jobs(some, int, lambda changes, _: expiry.revoke(changes, terminate))
        unstarted = Attempt.objects.filter(job__in=some, ended_at=None, started_at=None, is_ahead=True)
        for worker, incarnation in unstarted.values_list("worker", "incarnation").distinct():
            current.publisher.orders_for(worker, incarnation).recall = True
    return current.locked.isdisjoint(jobs)
