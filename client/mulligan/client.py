"""The REST API, for Python programs."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, cast
from urllib.parse import quote

from mulligan import bodies, calls, runs
from mulligan.notifications import Notifications
from mulligan.output import OutputPart, OutputReader
from mulligan.polling import Deadline
from mulligan.polling import poll as poll
from mulligan.rest import Api, find_login
from mulligan.rest import route as route
from mulligan.results import Results, read_items
from mulligan.suggestions import Suggestions
from mulligan.types import (
    Applied,
    AppVersion,
    Attempt,
    BulkAction,
    BulkPreview,
    CallOptions,
    Event,
    Job,
    JobOptions,
    JobTask,
    ListedRun,
    Policy,
    Queue,
    Run,
    Schedule,
    ScheduleRun,
    Team,
    User,
    Worker,
    Workflow,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack  # type checkers bring it along

_Verb = Literal["cancel", "retry", "run-now", "use-latest"]


def _bulk_body(action: str, latest: bool, filters: Mapping[str, object]) -> dict[str, object]:
    return {"action": action, "filter": filters} | ({"latest": True} if latest else {})


class Client:
    """The REST client. It retries a request for `patience` seconds while the server is away or a queue is full."""

    def __init__(self, url: str | None = None, token: str | None = None, patience: float = 30) -> None:
        self.api = Api(find_login(url, token), patience)
        self.notifications = Notifications(self)
        self.suggestions = Suggestions(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.api.close()

    def call(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        """Call any route under /api/v1/, and return its JSON."""
        response = self.api.request(method, path, content=None if body is None else bodies.encode(body), **options)
        return response.json() if response.content else None

    def submit(
        self,
        app: str,
        params: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[JobOptions],
    ) -> Job:
        """Submit a job. A retried request makes no second job; give `idempotency_key` to extend that across runs."""
        return cast(
            Job, self.post_once("jobs/", {"app": app, "params": dict(params or {}), **options}, idempotency_key)
        )

    def submit_many(self, jobs: Iterable[Mapping[str, Any]], idempotency_key: str | None = None) -> list[int]:
        """Submit up to 10,000 jobs, all or none. Returns their ids."""
        return list(self.post_once("jobs/bulk/", {"jobs": list(jobs)}, idempotency_key)["ids"])

    def call_app(self, app: str, /, **params: Any) -> Any:
        """Run the app with these parameters and return its result, or raise `JobFailed`.

        Every keyword goes to the app, even `queue` or `timeout`. For a timeout or job options, use `caller`.
        """
        return self.caller(app)(**params)

    def caller(
        self,
        app: str,
        *,
        timeout: float | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[CallOptions],
    ) -> Callable[..., Any]:
        """A function that does `call_app` with these job options. Past `timeout` seconds it raises `WaitTimeout`."""
        job = calls.describe(app, options)

        def call(**params: Any) -> Any:
            return calls.call(self, job | {"params": params}, Deadline(timeout), idempotency_key)

        return call

    def map(
        self,
        app: str,
        items: Iterable[Mapping[str, Any]],
        params: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        return_exceptions: bool = False,
        max_running: int | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[CallOptions],
    ) -> Results:
        """Submit an array now, with a task for each item, and iterate over its results in the items' order.

        An item holds a task's parameters, and `params` those that all share. A task that did not succeed raises
        `JobFailed` in its turn or, with `return_exceptions`, yields it. `timeout` is for the whole array.
        """
        deadline, job = Deadline(timeout), calls.describe(app, options)
        array = {"items": read_items(items)} | ({} if max_running is None else {"max_running": max_running})
        job |= {"params": dict(params or {}), "array": array}
        patience = deadline.left(self.api.patience)
        submitted = self.post_once("jobs/", job, idempotency_key, patience=patience) if array["items"] else None
        return Results(self, submitted, deadline, return_exceptions)

    def post_once(self, path: str, body: object, key: str | None = None, **options: Any) -> Any:
        key = uuid.uuid4().hex if key is None else quote(key, safe="".join(map(chr, range(33, 127))))
        return self.call("POST", path, body, headers={"Idempotency-Key": key}, **options)

    def job(self, job: int) -> Job:
        return cast(Job, self.call("GET", route("jobs", job)))

    def jobs(self, **filters: str | int | Sequence[str] | None) -> Iterator[Job]:
        """The jobs that match the filters, newest first. An empty list of ids matches none."""
        if isinstance(ids := filters.get("id"), list | tuple) and not ids:
            return iter(())
        return self.api.each("jobs/", **filters)

    def tasks(self, job: int, state: str | None = None) -> Iterator[JobTask]:
        return self.api.each(route("jobs", job, "tasks"), state=state)

    def attempts(self, job: int, task: int | None = None) -> Iterator[Attempt]:
        return self.api.each(route("jobs", job, "attempts"), task=task)

    def events(self, job: int) -> Iterator[Event]:
        return self.api.each(route("jobs", job, "events"))

    def log(self, attempt: int, stream: Literal["stdout", "stderr"] = "stdout") -> bytes:
        """All that the program is known to have written by now. What is still on its way is waited for."""
        query: dict[str, Any] = {"stream": stream, "offset": 0}
        parts, size = [], None
        for part in poll(lambda: self.api.request("GET", route("attempts", attempt, "log"), params=query), None, ""):
            parts.append(part.content)
            query["offset"], size = int(part.headers["X-Log-Next-Offset"]), size or int(part.headers["X-Log-Size"])
            if query["offset"] >= size:
                break
        return b"".join(parts)

    def output(self, attempt: int, stream: Literal["stdout", "stderr"] | None = None) -> Iterator[OutputPart]:
        """What `log` gives, of both streams in the order in which they came, with line numbers."""
        return OutputReader(self.api, attempt, stream).all_parts()

    def wait(self, job: int, timeout: float | None = None, on_look: Callable[[Job], object] | None = None) -> Job:
        """The job once it has ended and its programs are gone. After a first answer, the wait outlasts any outage."""
        return calls.wait(self, job, Deadline(timeout, f"Job {job}", job), on_look)

    def cancel(self, job: int) -> Job:
        return cast(Job, self.call("POST", route("jobs", job, "cancel")))

    def retry(self, job: int, *, latest: bool = False, dependants: bool = False) -> Job:
        """With `latest`, it runs its app's latest version. `dependants` revives the jobs that failed because of it."""
        return cast(Job, self.call("POST", route("jobs", job, "retry"), {"latest": latest, "dependants": dependants}))

    def use_latest(self, job: int) -> Job:
        """Move a job that waits to its app's latest version."""
        return cast(Job, self.call("POST", route("jobs", job, "use-latest")))

    def bulk_action(
        self, action: _Verb, *, latest: bool = False, selection: str | None = None, **filters: str | int | Sequence[str]
    ) -> BulkAction:
        """Act on every job that matches, or on a preview's `selection`. The scheduler goes on until `finished_at`."""
        body = _bulk_body(action, latest, filters) | ({"selection": selection} if selection else {})
        return cast(BulkAction, self.call("POST", "jobs/actions/", body))

    def preview_bulk_action(
        self, action: _Verb, *, latest: bool = False, **filters: str | int | Sequence[str]
    ) -> BulkPreview:
        return cast(BulkPreview, self.call("POST", "jobs/actions/preview/", _bulk_body(action, latest, filters)))

    def wait_for_bulk_action(self, action: int, timeout: float | None = None) -> BulkAction:
        looks = poll(lambda: self.call("GET", route("jobs", "actions", action)), timeout, f"Action {action}")
        return cast(BulkAction, next(found for found in looks if found["finished_at"]))

    def run_now(self, job: int) -> Job:
        return cast(Job, self.call("POST", route("jobs", job, "run-now")))

    def app_versions(self, app: str) -> Iterator[AppVersion]:
        """Newest first."""
        return self.api.each(route("apps", app, "versions"))

    def restore_app(self, app: str, version: int) -> dict[str, Any]:
        """Make a new version that is like an earlier one. Returns the app."""
        return dict(self.call("POST", route("apps", app, "versions", version, "restore")))

    def workflows(self) -> Iterator[Workflow]:
        return runs.each(self, "workflows/")

    def workflow(self, name: str) -> Workflow:
        with runs.needing_newer_server():
            return cast(Workflow, self.call("GET", route("workflows", name)))

    def run_workflow(
        self, name: str, params: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> Run:
        """Start a run. A retried request makes no second one; `idempotency_key` extends that across programs."""
        body = {"params": dict(params or {})}
        with runs.needing_newer_server():
            return cast(Run, self.post_once(route("workflows", name, "runs"), body, idempotency_key))

    def run(self, run: int) -> Run:
        """A workflow's run, with its steps."""
        with runs.needing_newer_server():
            return cast(Run, self.call("GET", route("runs", run)))

    def runs(self, **filters: str | int | Sequence[str] | None) -> Iterator[ListedRun]:
        """The runs that match `workflow`, `state` and `schedule`, newest first."""
        return runs.each(self, "runs/", **filters)

    def wait_for_run(
        self, run: int, timeout: float | None = None, on_look: Callable[[Run], object] | None = None
    ) -> Run:
        """The run once it has ended and its programs are gone. After a first answer, the wait outlasts any outage."""
        with runs.needing_newer_server():
            return calls.wait_at(self, route("runs", run), Deadline(timeout, f"Run {run}"), on_look)

    def step_result(self, run: int | Run, step: str) -> Any:
        """Of any size; for an array, a list. Raises `JobFailed` if the step's job failed or was cancelled."""
        return runs.step_result(self, run if isinstance(run, dict) else self.run(run), step)

    def cancel_run(self, run: int) -> Run:
        with runs.needing_newer_server():
            return cast(Run, self.call("POST", route("runs", run, "cancel")))

    def retry_run(self, run: int, *, latest: bool = False) -> Run:
        """Rerun what failed or was kept from running. `latest` uses the apps and the workflow as they are now."""
        with runs.needing_newer_server():
            return cast(Run, self.call("POST", route("runs", run, "retry"), {"latest": latest}))

    def schedules(self) -> Iterator[Schedule]:
        return self.api.each("schedules/")

    def run_schedule(
        self, name: str, *, at: str | date | None = None, overlap: str | None = None, idempotency_key: str | None = None
    ) -> ScheduleRun:
        """Start its job or workflow now. `at` is a past date or time, in the schedule's zone unless it has its own."""
        body = {"at": at.isoformat() if isinstance(at, date) else at, "overlap": overlap}
        with runs.needing_newer_server("Schedules that run by hand"):
            return cast(ScheduleRun, self.post_once(route("schedules", name, "run"), body, idempotency_key))

    def queues(self) -> Iterator[Queue]:
        return self.api.each("queues/")

    def create_queue(self, name: str, **fields: object) -> Queue:
        return cast(Queue, self.call("POST", "queues/", {"name": name, **fields}))

    def change_queue(self, name: str, **fields: object) -> Queue:
        return cast(Queue, self.call("PATCH", route("queues", name), fields))

    def usage(self, **query: str) -> dict[str, Any]:
        """Run time, CPU time and lost time. It takes `by`, `window` or `since`, `until`, `queue`, `app` and `user`."""
        return dict(self.call("GET", "usage/", params=query))

    def queue_stats(self, name: str, **query: str) -> dict[str, Any]:
        """Depth, wait, throughput, failure rate and run time over time. It takes `window` or `since`, and `until`."""
        return dict(self.call("GET", route("queues", name, "stats"), params=query))

    def app_stats(self, name: str, **query: str) -> dict[str, Any]:
        """As `queue_stats`."""
        return dict(self.call("GET", route("apps", name, "stats"), params=query))

    def workers(self) -> Iterator[Worker]:
        return self.api.each("workers/")

    def worker(self, name: str) -> Worker:
        return cast(Worker, self.call("GET", route("workers", name)))

    def drain(self, name: str, deadline: float | str | None = None) -> Worker:
        return cast(Worker, self.call("POST", route("workers", name, "drain"), {"deadline": deadline}))

    def resume(self, name: str) -> Worker:
        return cast(Worker, self.call("POST", route("workers", name, "resume")))

    def remove_worker(self, name: str) -> None:
        """For one that is offline or lost. Its attempts stay on record."""
        self.call("DELETE", route("workers", name))

    def users(self) -> Iterator[User]:
        return self.api.each("users/")

    def add_user(self, name: str, **fields: object) -> User:
        """The answer has their `password`, only this once."""
        return cast(User, self.call("POST", "users/", {"name": name, **fields}))

    def change_user(self, user: str, /, **fields: object) -> User:
        return cast(User, self.call("PATCH", route("users", user), fields))

    def reset_password(self, name: str) -> str:
        return str(self.call("POST", route("users", name, "reset-password"))["password"])

    def delete_user(self, name: str) -> None:
        self.call("DELETE", route("users", name))

    def teams(self) -> Iterator[Team]:
        return self.api.each("teams/")

    def team(self, name: str) -> Team:
        return cast(Team, self.call("GET", route("teams", name)))

    def change_team(self, name: str, **fields: object) -> Team:
        """`members` and `grants` each replace the list that it had. `apply` also makes teams."""
        return cast(Team, self.call("PATCH", route("teams", name), fields))

    def policy(self, scope: str) -> Policy:
        return cast(Policy, self.call("GET", route("policies", scope)))

    def set_policy(
        self,
        scope: str,
        values: Mapping[str, Any] | None = None,
        *,
        unset: Sequence[str] = (),
        locked: Sequence[str] | None = None,
        comment: str = "",
        revision: int | None = None,
    ) -> Policy:
        """Change a scope's policy. With `revision`, it is refused if someone has saved a later one."""
        change = {"values": dict(values or {}), "unset": list(unset), "comment": comment}
        change |= {} if locked is None else {"locked": list(locked)}
        headers = {} if revision is None else {"If-Match": f'"{revision}"'}
        return cast(Policy, self.call("PATCH", route("policies", scope), change, headers=headers))

    def export(self) -> dict[str, Any]:
        return dict(self.call("GET", "configuration/"))

    def apply(self, document: Mapping[str, Any], dry_run: bool = False, comment: str = "") -> Applied:
        query = {"dry_run": dry_run, "comment": comment}
        return cast(Applied, self.call("POST", "configuration/", document, params=query))
