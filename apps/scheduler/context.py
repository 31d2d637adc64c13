from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from apps.jobs.models import Attempt, Job
from apps.jobs.transitions.changes import Changes, changing
from apps.policies.queries import PolicyBook
from apps.scheduler.agenda import Agenda, read_agenda
from apps.scheduler.guard import Guard, Item, Result
from apps.scheduler.mail import Mail
from apps.webhooks import transitions


@dataclass(slots=True)
class Pass:
    """What every duty of one pass works with."""

    now: datetime
    book: PolicyBook
    guard: Guard
    mail: Mail
    unfinished: bool = False  # a duty stopped at its bound, so the next pass should follow at once
    concerns_workers: set[int] = field(default_factory=set)  # the jobs whose attempts have news, or must stop
    ended: list[Attempt] = field(default_factory=list)  # in this pass, and committed
    failed_tasks: list[int] = field(default_factory=list)
    set_aside_in: list[str] = field(default_factory=list)  # a queue for each scheduling backoff that began
    handed_back: set[str] = field(default_factory=set)  # the apps of which a worker has returned attempts
    was_locked: set[int] = field(default_factory=set)  # the jobs that the last pass found locked by someone else
    locked: set[int] = field(default_factory=set)  # and this one
    _agenda: tuple[int, Agenda] | None = None

    @property
    def agenda(self) -> Agenda:
        """Read again after each of the scheduler's own writes. Others' writes wake it for another pass."""
        if self._agenda is None or self._agenda[0] != self.guard.writes:
            self._agenda = self.guard.writes, read_agenda(self.now)
        return self._agenda[1]

    @property
    def passed_over(self) -> set[int]:
        """The jobs whose tasks cannot move now, and must not fill the batches of others."""
        ending = Job.objects.filter(has_deferred_work=True, ended_at__isnull=False).values_list("id", flat=True)
        return self.was_locked | self.locked | set(ending if self.agenda.deferred_work else ())

    def blame(self, job_id: int, error: Exception) -> None:
        """For a row that cannot even be read. It may hide others, so it is tried again at once."""
        self.guard.blame(job_id, error, self.now)
        self.unfinished = True

    def change(
        self,
        items: Sequence[Item],
        job_of: Callable[[Item], int],
        transition: Callable[[Changes, Sequence[Item]], Result],
    ) -> list[tuple[Sequence[Item], Result]]:
        """Apply a transition with the items' jobs locked. Returns what was committed.

        A job that a request has locked is left for a later pass, since the request may take long.
        """

        def write(batch: Sequence[Item]) -> tuple[Changes, Sequence[Item], Result] | None:
            with changing(jobs := set(map(job_of, batch)), self.now, self.book, skip_locked=True) as changes:
                self.locked |= jobs - changes.jobs.keys()
                own = [item for item in batch if job_of(item) in changes.jobs]
                return (changes, own, transition(changes, own)) if own else None

        committed = [written for _, written in self.guard.commit(items, write, job_of, self.now) if written]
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

        return bool(self.guard.commit([change], write, lambda _: None, self.now))
