"""What the leader tells the housekeeper of its passes."""

from uuid import UUID, uuid4

from msgspec import Struct, field

from apps.jobs.queries.summaries import Assigned, Ended
from apps.scheduler.scheduler_pass import SchedulerPass


class Statistics(Struct):
    id: UUID = field(default_factory=uuid4)  # so that a message that arrives twice counts once
    assigned: list[Assigned] = []
    ended: list[Ended] = []
    failed_tasks: list[int] = []  # that had been retried
    set_aside_in: list[str] = []
    pass_seconds: list[float] = []
    last_recount: int = 0  # the attempts of those up to this one are all in these statistics, or in earlier ones

    def add(self, current: SchedulerPass) -> None:
        self.assigned += map(Assigned.of, current.assigned)
        self.ended += map(Ended.of, current.ended)
        self.failed_tasks += current.failed_tasks
        self.set_aside_in += current.set_aside_in
