"""The context that is handed to every step of a pass, as `current`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from apps.jobs.models import Attempt, Job
from apps.jobs.sql.pending_work import PendingWork, read_pending_work
from apps.jobs.transitions.unit_of_work import UnitOfWork, unit_of_work
from apps.policies.queries import PolicyResolver
from apps.scheduler.batch_writer import BatchWriter, Item, Result
from apps.scheduler.publisher import Publisher
from apps.webhooks import transitions


@dataclass(slots=True)
class SchedulerPass:
    """One pass's time, policies, writer and publisher, and the results that its steps leave for later steps."""

    now: datetime
    resolver: PolicyResolver
    writer: BatchWriter
    publisher: Publisher
    has_more_work: bool = False  # a step stopped at its batch size, so the next pass should follow at once
    concerns_workers: set[int] = field(default_factory=set)  # the jobs whose attempts have news, or must stop
    assigned: list[Attempt] = field(default_factory=list)
    ended: list[Attempt] = field(default_factory=list)  # in this pass, and committed
    failed_tasks: list[int] = field(default_factory=list)
    set_aside_in: list[str] = field(default_factory=list)  # a queue for each scheduling backoff that began
    handed_back: set[str] = field(default_factory=set)  # the apps of which a worker has returned attempts
    was_locked: set[int] = field(default_factory=set)  # the jobs that the last pass found locked by someone else
    locked: set[int] = field(default_factory=set)  # and this one
    _pending: tuple[int, PendingWork] | None = None

    @property
    def pending(self) -> PendingWork:
        """Which steps have work. It is read again after each of our writes; others' writes cause another pass."""
        if self._pending is None or self._pending[0] != self.writer.writes:
            self._pending = self.writer.writes, read_pending_work(self.now)
        return self._pending[1]

    @property
    def skipped_jobs(self) -> set[int]:
        """The jobs whose tasks cannot move now, and must not fill the batches of others."""
        ending = Job.objects.filter(has_deferred_work=True, ended_at__isnull=False).values_list("id", flat=True)
        return self.was_locked | self.locked | set(ending if self.pending.deferred_work else ())

    def record_error(self, job_id: int, error: Exception) -> None:
        """For a row that cannot even be read. It may hide others, so it is tried again at once."""
        self.writer.record_error(job_id, error, self.now)
        self.has_more_work = True

    def change_jobs(
        self,
        items: Sequence[Item],
        job_of: Callable[[Item], int],
        transition: Callable[[UnitOfWork, Sequence[Item]], Result],
    ) -> list[tuple[Sequence[Item], Result]]:
        """Apply a transition with the items' jobs locked. Returns what was committed.

        A job that a request has locked is left for a later pass, since the request may take long.
        """

        def write(batch: Sequence[Item]) -> tuple[UnitOfWork, Sequence[Item], Result] | None:
            with unit_of_work(jobs := set(map(job_of, batch)), self.now, self.resolver, skip_locked=True) as changes:
                self.locked |= jobs - changes.jobs.keys()
                own = [item for item in batch if job_of(item) in changes.jobs]
                return (changes, own, transition(changes, own)) if own else None

        committed = [written for _, written in self.writer.commit(items, write, job_of, self.now) if written]
        for changes, _, _ in committed:
            self.concerns_workers |= changes.concerns_workers
            self.ended += changes.ended_attempts
            self.failed_tasks += changes.failed_tasks
        return [(batch, result) for _, batch, result in committed]

    def write(self, change: Callable[[], object], *notices: transitions.Notice) -> bool:
        """For a change that belongs to no job. Returns whether it was committed."""

        def write(_: object) -> None:
            change()
            if notices:
                transitions.post(notices, self.now)

        return bool(self.writer.commit([change], write, lambda _: None, self.now))
