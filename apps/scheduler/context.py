from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from apps.jobs.transitions.changes import Changes, changing
from apps.policies.book import PolicyBook
from apps.scheduler.guard import Guard, Item, Result
from apps.scheduler.mail import Mail


@dataclass(slots=True)
class Pass:
    """What every duty of one pass works with."""

    now: datetime
    book: PolicyBook
    guard: Guard
    mail: Mail
    unfinished: bool = False  # a duty stopped at its bound, so the next pass should follow at once
    concerns_workers: set[int] = field(default_factory=set)  # the jobs whose attempts have news, or must stop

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
        """Apply a transition with the items' jobs locked. Returns what was committed."""

        def write(batch: Sequence[Item]) -> Result:
            with changing(map(job_of, batch), self.now, self.book) as changes:
                result = transition(changes, batch)
            self.concerns_workers |= changes.concerns_workers
            return result

        return self.guard.commit(items, write, job_of, self.now)
