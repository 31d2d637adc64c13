"""Jobs, their tasks and their history. Only `apps.jobs.transitions` changes the state in these rows."""

from apps.jobs.models.counts import JobCount
from apps.jobs.models.enums import UNFINISHED, WAITING, JobKind, State, Wait
from apps.jobs.models.history import Attempt, Event, LogChunk, Recount
from apps.jobs.models.jobs import Dependency, GroupState, Job, KeyNotice, RunNotice, Tag
from apps.jobs.models.kinds import JobEnd
from apps.jobs.models.messages import Revocation, TaskMessage
from apps.jobs.models.requests import BulkAction, Submission
from apps.jobs.models.tasks import Checkpoint, ItemPage, Task, TaskKey

__all__ = [
    "UNFINISHED",
    "WAITING",
    "Attempt",
    "BulkAction",
    "Checkpoint",
    "Dependency",
    "Event",
    "GroupState",
    "ItemPage",
    "Job",
    "JobCount",
    "JobEnd",
    "JobKind",
    "KeyNotice",
    "LogChunk",
    "Recount",
    "Revocation",
    "RunNotice",
    "State",
    "Submission",
    "Tag",
    "Task",
    "TaskKey",
    "TaskMessage",
    "Wait",
]
