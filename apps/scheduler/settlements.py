"""Has workers tell Celery of the ends that no process witnessed, such as a lost worker, a limit or a cancel.

`Job.settler` is empty until this step has seen the job. Then it holds the incarnation that was chosen or, while
no worker has room, the name of its broker's backlog. So no pass reads the jobs that cannot move.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from apps.jobs.models import Job, State
from apps.jobs.queries.settlements import broker_of, settlements_for, unsettled, workers_by_broker
from apps.jobs.sql import rows
from apps.jobs.transitions import celery_ends
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.workers.models import Worker
from controlplane.core.parsing import names
from controlplane.core.parsing.values import storable
from controlplane.wire.messages import Answer, Update
from controlplane.wire.projects import Settled, Settlement

MOST_FOR_A_WORKER = 100  # in flight. Cancels and the backlog get half, so that a new failure need not wait for them.
MOST_BYTES = 4 * 2**20  # likewise, unless it is a single message
_REPEAT_AFTER = timedelta(seconds=3)
_BATCH = 500
_LATEST = 5
_BACKLOG = "backlog-"


class _InFlight(NamedTuple):
    incarnation: str
    size: int
    sent_at: datetime | None = None


def _backlog_of(broker: str) -> str:
    return _BACKLOG + hashlib.blake2b(broker.encode(), digest_size=12).hexdigest()


class _Chooser:
    """Picks a worker for each job of one batch, and counts what each worker then holds."""

    def __init__(self, by_broker: dict[str, list[Worker]], held: Sequence[_InFlight], now: datetime) -> None:
        self._by_broker, self._now = by_broker, now
        self._best: dict[tuple[str, str], list[Worker]] = {}
        self._counts = Counter(each.incarnation for each in held)
        self._bytes: Counter[str] = Counter()
        for each in held:
            self._bytes[each.incarnation] += each.size

    def room_in_backlog(self, broker: str) -> int:
        return sum(max(0, MOST_FOR_A_WORKER // 2 - self._counts[w.incarnation]) for w in self._by_broker[broker])

    def choose(self, job: Job) -> Worker | None:
        share = 0.5 if job.settler or job.state == State.CANCELLED else 1
        for worker in sorted(self._best_for(broker_of(job), job.app_id), key=lambda w: self._counts[w.incarnation]):
            count, size = self._counts[worker.incarnation], self._bytes[worker.incarnation] + job.message_size
            if not count or (count < MOST_FOR_A_WORKER * share and size <= MOST_BYTES * share):
                self._counts[worker.incarnation], self._bytes[worker.incarnation] = count + 1, size
                return worker
        return None

    def _best_for(self, broker: str, app: str) -> list[Worker]:
        """Only a worker that declares the task can call its `on_failure`, so such a one is worth waiting for."""
        if (broker, app) not in self._best:
            ranks = {
                worker: (not _declares(worker, app), bool(worker.why_unavailable(self._now)))
                for worker in self._by_broker.get(broker, ())
            }
            best = min(ranks.values(), default=None)
            self._best[broker, app] = [worker for worker, rank in ranks.items() if rank == best]
        return self._best[broker, app]


def _declares(worker: Worker, app: str) -> bool:
    tasks = worker.tasks or ()
    return app in tasks or app in map(names.app_for, tasks)


class SettlementSender:
    """Chooses a worker for each job that is over and unsettled, and repeats the settlement until it is done."""

    def __init__(self) -> None:
        self._in_flight: dict[int, _InFlight] = {}
        self._has_resumed = False
        self._has_new_room = False

    def record_settled(self, current: SchedulerPass, updates: Sequence[Update]) -> None:
        heard = [(u, n, request) for u in updates for n, request in u.requests.items() if isinstance(request, Settled)]
        if not heard:
            return
        jobs = rows.by_id(Job, {done.job for *_, done in heard if 0 < done.job < 2**63})
        rounds = {job.pk: job.round for job in jobs if job.is_unsettled}
        news = {done.job: (update, done) for update, _, done in heard if rounds.get(done.job) == done.round}

        def write(changes: UnitOfWork, batch: Sequence[int]) -> None:
            for update, done in map(news.__getitem__, batch):
                celery_ends.settle(changes, changes.jobs[done.job], done.round, storable(update.worker), done.problem)

        for job in [job for batch, _ in current.change_jobs(list(news), int, write) for job in batch]:
            del news[job]
            self._in_flight.pop(job, None)
            self._has_new_room = True
        for update, serial, done in heard:
            if done.job not in news:
                current.publisher.orders_for(update.worker, update.incarnation).answers[serial] = Answer()

    def send(self, current: SchedulerPass, upkeep: bool) -> None:
        has_new_room, self._has_new_room = self._has_new_room, False
        if not current.pending.unsettled_jobs:
            self._in_flight, self._has_resumed = {}, True
            return
        has_new = current.pending.jobs_without_settler
        if not (has_new or has_new_room or upkeep):
            return
        by_broker = workers_by_broker()
        if not self._has_resumed:
            chosen = unsettled().exclude(settler="").exclude(settler__startswith=_BACKLOG)
            for job, settler, size in chosen.values_list("id", "settler", "message_size"):
                self._in_flight[job] = _InFlight(settler, size)
            self._has_resumed = True
        due = self._repeat(current, by_broker)
        if has_new:
            new = unsettled().filter(settler="").exclude(id__in=current.was_locked).order_by("id")
            due += new.values_list("id", flat=True)[:_BATCH]
        current.has_more_work |= self._assign(current, due, by_broker) >= _BATCH
        if has_new_room or upkeep:
            self._assign(current, self._next_in_backlogs(current, by_broker), by_broker)

    def _repeat(self, current: SchedulerPass, by_broker: dict[str, list[Worker]]) -> list[int]:
        """Send again what is overdue. Returns the jobs whose worker is gone."""
        online = {worker.incarnation: worker for workers in by_broker.values() for worker in workers}
        overdue = [
            job
            for job, held in self._in_flight.items()
            if not (held.incarnation in online and held.sent_at and abs(current.now - held.sent_at) < _REPEAT_AFTER)
        ][:_BATCH]
        still = dict(unsettled().filter(id__in=overdue).values_list("id", "settler"))
        for job in overdue:
            if still.get(job) != self._in_flight[job].incarnation:  # it has been retried by hand
                del self._in_flight[job]
        overdue = [job for job in overdue if job in self._in_flight]
        self._assign(current, [job for job in overdue if still[job] in online], by_broker)
        return [job for job in overdue if still[job] not in online]

    def _next_in_backlogs(self, current: SchedulerPass, by_broker: dict[str, list[Worker]]) -> list[int]:
        """A few from the back as well, so that nobody's job waits for the whole of another's flood."""
        chooser, found = _Chooser(by_broker, list(self._in_flight.values()), current.now), []
        for broker in by_broker:
            if room := min(chooser.room_in_backlog(broker), _BATCH):
                waiting = unsettled().filter(settler=_backlog_of(broker)).order_by("id").values_list("id", flat=True)
                oldest = list(waiting[:room])
                found += [*waiting.reverse()[: min(_LATEST, room // 2)], *oldest] if len(oldest) == room else oldest
        return list(dict.fromkeys(found))

    def _assign(self, current: SchedulerPass, job_ids: Sequence[int], by_broker: dict[str, list[Worker]]) -> int:
        """Send each job's settlement, or put the job in the backlog. One whose worker is online stays with it."""
        online = {worker.incarnation: worker for workers in by_broker.values() for worker in workers}

        def write(changes: UnitOfWork, batch: Sequence[int]) -> list[tuple[Worker, Settlement]]:
            chooser, chosen = _Chooser(by_broker, list(self._in_flight.values()), current.now), {}
            for job in map(changes.jobs.__getitem__, batch):
                if job.is_unsettled and job.is_over:
                    if worker := online.get(job.settler) or chooser.choose(job):
                        chosen[job] = worker
                    job.settler = worker.incarnation if worker else _backlog_of(broker_of(job))
            return list(zip(chosen.values(), settlements_for(chosen), strict=True))

        committed = current.change_jobs(job_ids, int, write)
        for batch, sent in committed:
            for job in batch:
                self._in_flight.pop(job, None)
            for worker, settlement in sent:
                size = len(settlement.envelope) + len(settlement.error)
                self._in_flight[settlement.job] = _InFlight(worker.incarnation, size, current.now)
                current.publisher.orders_for(worker.name, worker.incarnation).settlements.append(settlement)
        return sum(len(batch) for batch, _ in committed)
