"""The messages about a project: a Celery app or a Django site, whose own tasks a worker runs.

An **envelope** is a broker's message with its headers, as ASCII text. Only the project's own process looks inside one.
"""

from controlplane.core.outcomes import Outcome, Raised
from controlplane.wire.base import Message

LARGEST_ENVELOPE = 16 * 2**20


class DeclaredTask(Message):
    queue: str  # where the project routes it
    description: str = ""
    rate_limit: str | None = None  # as Celery writes it, such as "10/m"


class Declare(Message, tag="declare"):
    """Asks for an app for each task, and for the queues. Sent whenever the project has been imported."""

    runs: str  # "celery" or "django"
    tasks: dict[str, DeclaredTask]
    queues: list[str]


class Delivery(Message):
    """One message from a Celery broker."""

    id: str  # Celery's id for the task; empty if the message has none
    task: str
    queue: str  # by its name in Mulligan
    envelope: str  # without its body if that is too large
    digest: str  # equal for messages with the same id, task, body and count of retries
    tag: str = ""  # stays the same when the broker delivers it again, where the broker has such a thing
    is_redelivered: bool = False
    parent_id: str = ""
    root_id: str = ""
    shadow: str = ""  # a name to show in place of the task's
    args_repr: str = ""
    kwargs_repr: str = ""
    priority: int = 0  # higher goes first, whatever the broker's own order is
    eta: float | None = None  # this and `expires` are Unix times
    expires: float | None = None
    unreadable: str = ""  # why it cannot be run


class Take(Message, tag="take"):
    """Asks for a job for each delivery. With none, it only asks how much room the queues have."""

    broker: str  # the value of the worker's label `celery.broker`
    queues: list[str]
    deliveries: list[Delivery] = []


class Revoke(Message, tag="revoke"):
    broker: str
    ids: list[str]
    terminate: bool = False


class Settlement(Message):
    """Tells a worker of an end that Celery has not heard of. It tells the result backend, errbacks and any chord."""

    job: int
    round: int  # the job's retries by hand
    envelope: str
    state: str  # the job's: "succeeded" (by a rule), "failed" or "cancelled"
    code: str
    message: str
    outcome: Outcome | None = None  # of its last attempt
    exception: Raised | None = None
    error: str = ""  # `TaskEnd.error` of that attempt


class Settled(Message, tag="settled"):
    job: int
    round: int
    problem: str = ""  # what could not be done, and never will be


class TaskEnd(Message):
    """What a Celery task adds to its attempt's finish."""

    is_settled: bool = False  # Celery has been told of a final state
    retry: str = ""  # the envelope that `self.retry()` made for the next attempt
    error: str = ""  # its exception, in a form from which the project's process can make it again
    has_new_expiry: bool = False  # `self.retry()` was given its own `expires`
    expires: float | None = None  # that, as a Unix time


ProjectRequest = Declare | Take | Revoke | Settled
