"""Every type of event, and the filters that choose among events."""

from collections.abc import Collection
from typing import Any, NamedTuple

from controlplane.core.parsing import names


class EventType(NamedTuple):
    name: str
    label: str
    is_default: bool = True
    end: str = ""  # for a condition, the event that says it is over


TYPES = (
    EventType("job.failed", "A job failed"),
    EventType("job.limit_reached", "A limit or a deadline ended a job", False),
    EventType("job.succeeded", "A job succeeded", False),
    EventType("job.cancelled", "A job was cancelled", False),
    EventType("job.overrunning", "A job has run longer than alerts.max_runtime", end="job.overrun_ended"),
    EventType("run.failed", "A workflow's run failed"),
    EventType("run.succeeded", "A workflow's run succeeded", False),
    EventType("run.cancelled", "A workflow's run was cancelled", False),
    EventType("cause.new", "A cause of failure is seen for the first time", False, "cause.quiet"),
    EventType("queue.delayed", "A job has waited longer than alerts.max_wait", end="queue.recovered"),
    EventType("schedule.skipped", "A schedule skipped a run", end="schedule.recovered"),
    EventType("schedule.refused", "A schedule's run was refused", end="schedule.recovered"),
    EventType("worker.lost", "A worker is lost", end="worker.recovered"),
    EventType("worker.quarantined", "A worker is quarantined", end="worker.released"),
    EventType("breaker.opened", "A queue's breaker opened", end="breaker.closed"),
)
END_OF = {each.name: each.end for each in TYPES if each.end}
ENDS = tuple(dict.fromkeys(END_OF.values()))
EVENTS = (*(each.name for each in TYPES), *ENDS)
DEFAULTS = tuple(each.name for each in TYPES if each.is_default)
PING = "ping"

# The fields that tell one condition of a type from another.
_SUBJECTS = {
    "job.overrunning": ("id",),
    "cause.new": ("id",),
    "queue.delayed": ("queue",),
    "schedule.skipped": ("schedule",),
    "schedule.refused": ("schedule",),
    "worker.lost": ("worker",),
    "worker.quarantined": ("worker", "app"),
    "breaker.opened": ("queue",),
}


def subject_of(event: str, data: dict[str, Any]) -> str:
    return " ".join(str(data[field]) for field in _SUBJECTS[event])


def with_ends(chosen: Collection[str], before: Collection[str] = ()) -> list[str]:
    """Each newly chosen condition brings the event that ends it."""
    ends = {END_OF.get(event) for event in chosen if event not in before}
    return [event for event in EVENTS if event in chosen or event in ends]


class Scope(NamedTuple):
    """What an event concerns, or what a filter asks for."""

    queues: Collection[str] = ()
    apps: Collection[str] = ()
    tags: Collection[str] = ()

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Scope":
        queues, apps = ([data[field]] if data.get(field) else [] for field in ("queue", "app"))
        return cls(queues, apps, data.get("tags", ()))

    def passes(self, wanted: "Scope") -> bool:
        """Each part of the filter that is not empty must have a match. A queue stands for those below it too."""
        return (
            (not wanted.queues or any(level in wanted.queues for own in self.queues for level in names.lineage(own)))
            and (not wanted.apps or any(app in wanted.apps for app in self.apps))
            and (not wanted.tags or any(tag in wanted.tags for tag in self.tags))
        )
