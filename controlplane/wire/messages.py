"""The messages between the scheduler and workers. Any of them may arrive late, twice or never.

Readers ignore fields that they do not know, and a new field has a default, so neighbouring releases
understand each other. VERSION rises only for a change that breaks that rule. Field names and tags are the
wire format; class names are not.
"""

from typing import Annotated, Literal, TypeVar

import msgspec

from controlplane.core.outcomes import Outcome, Raised
from controlplane.core.scheduling.fleet import Offer
from controlplane.wire.base import Count, Message, Seconds
from controlplane.wire.projects import Declare, ProjectRequest, Settlement, Take, TaskEnd

VERSION = 1

# In a finish's detail, this begins the last sentence, which says why the attempt has no result.
RESULT_IGNORED = "The result file was ignored: "

Stream = Literal["stdout", "stderr"]
STREAMS: tuple[Stream, ...] = ("stdout", "stderr")


class AssignmentId(Message, frozen=True, array_like=True):  # type: ignore[misc]
    """Identifies an assignment; messages call it `ticket`. An incarnation is one start of a worker."""

    incarnation: str
    number: Count


class AttemptLimits(Message):
    """The attempt.* and process.* keys as they stood when the attempt was assigned."""

    timeout: float | None = None
    init_timeout: float | None = None
    kill_grace: float = 10
    exit_grace: float = 0
    log_limit: int | None = None
    lost_after: float = 0
    exclusive: bool = False
    max_attempts: int | None = None
    max_memory: int | None = None
    idle_timeout: float = 0
    network: bool = True  # sandbox.network; false is sent only to a worker with a sandbox
    soft_timeout: float | None = None  # no key: a project's worker sets it, from Celery's soft_time_limit


class FunctionCall(Message):
    """What an assignment runs in place of a program. It is sent only to a worker that offers to run functions."""

    app: str
    version: int  # the app's present one, also for a job that was submitted with an earlier one
    target: str  # "package.module:name", or the name of a project's task
    python: str | None = None
    arguments: str = "{}"  # JSON text
    env: dict[str, str] = {}  # set during this call only; `Assignment.env` is set for the life of the process
    envelope: str = ""  # a Celery task's message, in place of `arguments`; or a Django task's history


class WorkDone(Message, frozen=True):  # type: ignore[misc]
    """How far a task says that it has come."""

    done: float
    total: float | None = None
    message: str = ""


class Membership(Message):
    """A task's place in its group."""

    rendezvous: str  # random for each generation, so that an old one cannot reach a new one
    rank: int
    size: int
    has_driver: bool = False


class Progress(Message, frozen=True, array_like=True):  # type: ignore[misc]
    """The collective operations that a rank has completed: all, and those that the driver took part in."""

    operations: Count = 0
    with_driver: Count = 0


class GroupStatus(Message):
    """Which ranks of a group have ended, and whether the group is broken."""

    gone: dict[int, Progress] = {}  # by rank
    is_broken: bool = False


class Assignment(Message):
    """One attempt for a worker to run. Numbers only rise within an incarnation."""

    number: int
    argv: list[str]
    terms: AttemptLimits
    env: dict[str, str] = {}
    pass_env: list[str] = []
    cwd: str | None = None
    gpus: list[str] = []
    memory: int = 0  # it is killed past this
    ready: str | dict[str, str] = "spawn"  # as its app says
    group: Membership | None = None
    is_ahead: bool = False  # prefetched: it waits briefly for a slot, or is handed back
    function: FunctionCall | None = None
    mounts: list[str] = []  # what its app wants shown, if the worker has a sandbox


class Ack(Message):
    """Answers a heartbeat. Of the numbers up to `issued`, only those in `live` may run."""

    beat: int
    issued: int
    live: list[int]
    worker_timeout: float


class Answer(Message):
    """The scheduler's reply to a request, sent once that is committed or refused."""

    refusal: str = ""
    count: int = 0
    data: bytes | None = None
    is_final: bool | None = None  # for `Judge`; none if that cannot be known before the attempt has ended
    left: list[int] = []  # for `Take`: the positions of the deliveries that must stay in the broker,
    room: dict[str, int] = {}  # and how many more jobs fit into each queue that has a limit
    unknown: list[str] = []  # for `Revoke`: the ids that have no job


class Orders(Message):
    """From the scheduler to one incarnation, as one Celery task."""

    version: int
    incarnation: str
    assignments: list[Assignment] = []
    stops: list[int] = []
    ack: Ack | None = None
    confirmed_reports: list[int] = []
    confirmed_chunks: list[int] = []
    answers: dict[int, Answer] = {}
    groups: dict[str, GroupStatus] = {}  # by rendezvous
    roll_call: bool = False  # asks for a heartbeat, and for all that is unconfirmed, at once
    recall: bool = False  # asks for all that was sent ahead and has not started
    refusal: str = ""
    settlements: list[Settlement] = []


class Started(Message, tag="started"):
    ticket: AssignmentId
    age: Seconds = 0  # from the event to the sending; workers' clocks are never compared
    ready_after: Seconds | None = 0  # from its start; none while it is not ready, and it is then reported again
    work_done: WorkDone | None = None  # when this changes, it is reported again too


class Finished(Message, tag="finished"):
    """Reports an attempt's end. It repeats what `Started` holds, so the two need not arrive in order."""

    ticket: AssignmentId
    outcome: Outcome
    age: Seconds = 0
    duration: Seconds | None = None  # none if the program never started
    ready_after: Seconds | None = 0
    exit_code: int | None = None
    signal: str = ""
    detail: str = ""
    result: str | None = None  # JSON text
    peak_memory: Count | None = None
    stdout_size: Count = 0
    stderr_size: Count = 0
    progress: Progress = Progress()
    work_done: WorkDone | None = None
    exception: Raised | None = None
    task_end: TaskEnd | None = None
    cpu_seconds: Annotated[float, msgspec.Meta(ge=0, le=2**62)] | None = None


Report = Started | Finished


class Add(Message, tag="add"):
    """A driver's request to add tasks to its array."""

    ticket: AssignmentId
    items: str  # JSON text
    keys: list[str] = []  # one for each item, or none


class Join(Message, tag="join"):
    """Sent before a member's first collective operation. Once that is recorded, the member cannot be replaced."""

    ticket: AssignmentId


class Save(Message, tag="save"):
    ticket: AssignmentId
    data: bytes


class Load(Message, tag="load"):
    ticket: AssignmentId


class Judge(Message, tag="judge"):
    """Asks whether a Celery task's exception is final. After a yes, which is committed, no retry follows."""

    ticket: AssignmentId
    exception: Raised
    error: str = ""  # see `TaskEnd`


AttemptRequest = Add | Join | Save | Load | Judge
Request = AttemptRequest | ProjectRequest


def size_of(request: Request) -> int:
    """The approximate size of its payload in bytes."""
    if isinstance(request, Add):
        return len(request.items) + sum(map(len, request.keys))
    if isinstance(request, Take):
        return sum(len(delivery.envelope) for delivery in request.deliveries)
    if isinstance(request, Declare):
        return sum(len(name) + len(task.description) for name, task in request.tasks.items())
    return len(request.data) if isinstance(request, Save) else 0


def is_large(request: Request) -> bool:
    return size_of(request) > 16 * 1024


class Heartbeat(Message):
    beat: int
    release: str
    offer: Offer
    holds: list[int] = []  # every assignment that is queued, running or not yet confirmed as finished
    watermark: Count = 0  # of the numbers up to this one, it would accept only those in `expected`
    expected: list[int] = []
    highest: Count = 0
    in_touch: bool = False  # a recent heartbeat of its own stands acknowledged
    draining: bool = False
    leaving: bool = False  # its last message
    short_of_disk: str = ""
    log_backlog: Count = 0  # bytes of output that are not confirmed
    replaces: list[str] = []  # earlier incarnations that it has seen to be dead


class Update(Message):
    """From a worker to the scheduler. Reports and requests are keyed by serial numbers, to confirm them by."""

    version: int
    worker: str
    incarnation: str
    reports: dict[int, Report] = {}
    heartbeat: Heartbeat | None = None
    requests: dict[int, Request] = {}
    sent_at: float | None = None  # on the worker's own clock, of which only differences count


class Chunk(Message):
    ticket: AssignmentId
    stream: Stream
    offset: Count
    data: bytes
    # A worker of 0.1.0 sends neither of these.
    line: Count | None = None  # how many lines of its stream had ended before it
    order: list[Count] = []  # see `log_order`


class LogMessage(Message):
    """One piece of a log. Logs travel apart from updates, so that a loud program delays no report."""

    version: int
    worker: str
    incarnation: str
    serial: int
    chunk: Chunk


Envelope = TypeVar("Envelope", Orders, Update, LogMessage)


class Unreadable(ValueError):
    pass


def encode(message: Update | LogMessage) -> bytes:
    return msgspec.msgpack.encode(message)


_JUDGE_TAG = msgspec.msgpack.encode(Judge.__struct_config__.tag_field) + msgspec.msgpack.encode("judge")


def may_be_urgent(update: bytes) -> bool:
    """Whether an encoded update seems to hold a `Judge`, whose task keeps its slot until the answer comes."""
    return _JUDGE_TAG in update


def encode_orders(orders: Orders) -> str:
    """As text, which kombu's JSON passes through without looking inside."""
    return msgspec.json.encode(orders).decode()


def decode(payload: bytes | str, kind: type[Envelope]) -> Envelope:
    try:
        if isinstance(payload, str):
            message = msgspec.json.decode(payload, type=kind)
        else:
            message = msgspec.msgpack.decode(payload, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Unreadable(f"Unreadable {kind.__name__}: {error}") from error
    if message.version > VERSION:
        raise Unreadable(f"{kind.__name__} of protocol {message.version}; this release speaks {VERSION}.")
    return message
