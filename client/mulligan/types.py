"""What the REST API takes and gives. They are plain dicts, and a later server may add keys. Times are ISO 8601."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

State = Literal["pending", "running", "backoff", "succeeded", "failed", "cancelled"]
FINISHED: tuple[State, ...] = ("succeeded", "failed", "cancelled")


class CallOptions(TypedDict, total=False):
    queue: str | None
    name: str
    tags: Sequence[str]
    priority: int
    policy: Mapping[str, Any]
    requires: Mapping[str, Any]
    concurrency: Mapping[str, Any] | None
    not_before: str | None
    depends_on: Sequence[Mapping[str, Any]]


class JobOptions(CallOptions, total=False):
    array: Mapping[str, Any] | None
    group: Mapping[str, Any] | None
    service: Mapping[str, Any] | None
    driver: Mapping[str, Any] | None


class Concurrency(TypedDict):
    key: str
    limit: int


class Reason(TypedDict):
    code: str
    message: str


class Progress(TypedDict):
    done: float
    total: float | None
    message: str


Raised = TypedDict("Raised", {"class": str, "message": str, "traceback": str, "place": str})


class CeleryCall(TypedDict):
    id: str
    parent_id: str | None
    root_id: str | None
    args: str  # this and `kwargs` are texts for display
    kwargs: str


class BulkAction(TypedDict):
    id: int
    action: str
    matched: int
    done: int
    skipped: int
    first_refusal: str
    skips: list[dict[str, Any]]  # {code, count, example} for each reason
    held: dict[str, int]  # by paused queue
    summary: str
    finished_at: str | None


class BulkPreview(TypedDict):
    count: int
    states: dict[str, int]
    left_alone: dict[str, int]
    held: dict[str, int]
    selection: str
    warnings: list[str]


class _JobDetails(TypedDict, total=False):
    """Not in lists."""

    warnings: list[str]
    result: Any  # of a job of one task
    driver_result: Any
    peak_memory: int | None  # of a job of many tasks
    dependants: BulkAction  # from a retry that asked for them


class Job(_JobDetails):
    id: int
    kind: Literal["single", "array", "group", "service"]
    app: str
    version: int | None
    name: str
    state: State
    stopping: bool
    reason: Reason
    next_attempt_at: str | None
    counts: dict[State, int]
    progress: Progress | None
    queue: str
    priority: int
    params: dict[str, Any]
    tags: list[str]
    policy: dict[str, Any]
    owner: str | None
    schedule: str | None
    run: int | None
    celery: CeleryCall | None
    concurrency: Concurrency | None
    holds_key: bool
    created_at: str
    started_at: str | None
    ended_at: str | None


class _TaskExtras(TypedDict, total=False):
    result_error: str


class JobTask(_TaskExtras):
    index: int
    state: State
    queue: str
    params: dict[str, Any]
    attempts: int
    result: Any


class Decision(TypedDict):
    action: str
    delay: float
    reason: str
    rule: str | None
    matched_line: str | None
    waited: float | None
    skipped: bool
    withdrawn: bool


class Attempt(TypedDict):
    id: int
    task_index: int
    number: int
    version: int | None
    worker: str
    host: str
    queue: str
    started_at: str | None
    ready_at: str | None
    ended_at: str | None
    outcome: str | None
    exit_code: int | None
    signal: str | None
    detail: str
    peak_memory: int | None
    cpu_seconds: float | None
    counts_as: str | None
    decision: Decision | None
    exception: Raised | None
    progress: Progress | None


class Event(TypedDict):
    at: str
    kind: str
    message: str
    data: dict[str, Any]


class AppChange(TypedDict):
    field: str
    before: Any
    after: Any


class AppVersion(TypedDict):
    number: int
    author: str
    created_at: str
    restored_from: int | None
    changes: list[AppChange]
    definition: dict[str, Any]


class Queue(TypedDict):
    name: str
    state: Literal["open", "paused", "closed"]
    paused_by: str | None  # itself, or a queue above it
    closed_by: str | None
    weight: float
    ordering: Literal["fifo", "fair"]
    max_running: int | None
    max_pending: int | None
    rate_limit: str | None
    breaker: dict[str, Any] | None
    tasks_waiting: int | None
    tasks_running: int | None
    slots_wanted: int | None


class Project(TypedDict):
    kind: str
    name: str
    tasks: int


class User(TypedDict, total=False):
    name: str
    role: str
    active: bool
    email: str
    teams: list[str]
    sign_on_teams: list[str]
    has_password: bool
    issuer: str
    subject: str
    last_login: str | None
    created_at: str
    password: str | None  # only of a new user


class Worker(TypedDict):
    name: str
    host: str
    version: str
    state: Literal["online", "draining", "offline", "lost"]
    queues: list[str]
    labels: dict[str, str]
    slots: int
    running: int
    runs: list[str]
    sandbox: bool
    project: Project | None
    log_backlog: int
    quarantined_apps: list[str]


class Policy(TypedDict):
    scope: str
    revision: int
    values: dict[str, Any]
    locked: list[str]
    effective: dict[str, dict[str, Any]]
    warnings: list[str]
    summary: str


class Workflow(TypedDict):
    name: str
    description: str
    parameters: dict[str, dict[str, Any]]
    steps: list[dict[str, Any]]
    apps: list[str]
    warnings: list[str]


class Step(TypedDict):
    name: str
    app: str
    state: State | Literal["skipped"]
    reason: Reason
    after: list[dict[str, str]]
    job: int | None
    result: Any
    result_omitted: bool
    started_at: str | None
    ended_at: str | None


class ListedRun(TypedDict):
    id: int
    workflow: str
    state: Literal["running", "succeeded", "failed", "cancelled"]
    reason: Reason
    counts: dict[str, int]
    params: dict[str, Any]
    owner: str | None
    schedule: str | None
    scheduled_at: str | None
    retries: int
    created_at: str
    ended_at: str | None


class Run(ListedRun):
    stopping: bool
    steps: list[Step]


def is_over(work: Job | Run) -> bool:
    """Whether the job or run has ended and its programs are gone."""
    return work["state"] in FINISHED and not work.get("stopping")  # an older server does not say


class Schedule(TypedDict):
    name: str
    cron: str
    timezone: str
    job: dict[str, Any]  # empty if it starts a workflow
    workflow: dict[str, Any] | None
    overlap: Literal["skip", "allow", "replace"]
    enabled: bool
    in_words: str
    next_at: str | None
    last_job: int | None
    last_run: int | None
    last_note: str
    warnings: list[str]


class ScheduleRun(TypedDict):
    schedule: str
    scheduled_at: str
    job: int | None
    run: int | None


class Grant(TypedDict):
    queue: str
    role: Literal["viewer", "submitter", "operator"]


class Team(TypedDict):
    name: str
    members: list[str]
    sign_on_members: list[str]
    grants: list[Grant]
    warnings: list[str]


class Applied(TypedDict):
    changes: list[dict[str, Any]]
    warnings: list[str]


class NotificationOptions(TypedDict, total=False):
    kind: Literal["webhook", "apprise"]
    name: str
    events: Sequence[str]
    queues: Sequence[str]
    apps: Sequence[str]
    tags: Sequence[str]
    group_for: float | str
    secret: str
    enabled: bool


class Notification(TypedDict):
    id: int
    name: str
    kind: Literal["webhook", "apprise"]
    service: str
    address: str
    events: list[str]
    queues: list[str]
    apps: list[str]
    tags: list[str]
    group_for: float
    enabled: bool
    disabled_reason: str
    retry_after: str | None
    failing_since: str | None
    created_at: str


class NewNotification(Notification):
    url: str
    secret: str | None


class Delivery(TypedDict):
    message_id: str
    payload: dict[str, Any]
    message: dict[str, str]
    state: Literal["pending", "delivered", "failed"]
    created_at: str
    next_at: str | None
    tries: int
    log: list[dict[str, Any]]
