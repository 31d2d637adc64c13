"""Following a job: its output across retries, or its progress."""

import signal
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from controlplane.cli.common import harmless, say
from controlplane.core.outcomes import format_outcome, tell
from mulligan import Client, Refused
from mulligan.client import poll, route
from mulligan.types import FINISHED, Attempt, Job, is_over

if TYPE_CHECKING:
    from rich.progress import Progress

_EXPLAIN_AFTER = 1.5
_PROGRESS_EVERY = 10
_FINAL = ("fail", "fail_job", "succeed")


def ending(attempt: Attempt) -> str:
    how = (attempt["outcome"] or "", attempt["exit_code"], attempt["signal"] or "")
    raised = attempt.get("exception")  # an older server does not say
    return (format_outcome(*how, raised["class"], raised["message"]) if raised else format_outcome(*how)) or "running"


@contextmanager
def cancelling_on_interrupt(client: Client, job: int) -> Iterator[None]:
    """Ctrl-C or SIGTERM cancels the job, and the wait goes on until it has stopped. A second one leaves at once."""

    def cancel(signum: int, frame: object) -> None:
        signal.signal(signum, signal.SIG_DFL)
        with Client(client.api.url, patience=5) as other:  # the first may be in the middle of a request
            try:
                other.cancel(job)
            except Refused as refusal:
                if refusal.status != 409:  # it has just ended by itself
                    raise

    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, cancel)
    try:
        yield
    except BrokenPipeError:  # as in `mulligan run ... | head`
        cancel(signal.SIGINT, None)
        raise


class WaitReporter:
    """Says why a job waits, once for each reason that lasts."""

    def __init__(self) -> None:
        self._key: object = None
        self._say_at = float("inf")

    def explain_wait(self, job: Job, states: Sequence[str] = ("pending", "backoff")) -> None:
        code = job["reason"]["code"].replace("scheduling_backoff", "no_matching_worker")
        key = (code, job["next_attempt_at"]) if job["state"] in states else None
        if key != self._key:
            self._key, self._say_at = key, time.monotonic() + _EXPLAIN_AFTER * (job["state"] == "pending")
        if key and time.monotonic() >= self._say_at:
            say(job["reason"]["message"])
            self._say_at = float("inf")


def wait_for(client: Client, job: int, timeout: float | None, warned_of: Collection[str] = ()) -> Job:
    reporter, said_at = WaitReporter(), time.monotonic()
    bar: Progress | None = None

    def show(seen: Job) -> None:
        nonlocal bar, said_at
        if seen["kind"] == "array" and sys.stderr.isatty():
            bar = bar or cleanup.enter_context(_bar())
            done, total = sum(seen["counts"][state] for state in FINISHED), sum(seen["counts"].values())
            bar.update(bar.task_ids[0], completed=done, total=total, description=harmless(seen["reason"]["message"]))
        elif seen["kind"] == "single" or not seen["started_at"]:
            reporter.explain_wait(seen)
        elif time.monotonic() - said_at > _PROGRESS_EVERY:
            say(seen["reason"]["message"])
            said_at = time.monotonic()

    with ExitStack() as cleanup:
        ended = client.wait(job, timeout, show)
    say(f"Job {job} {ended['state']}. {ended['reason']['message']}")
    for warning in ended["warnings"]:
        if warning not in warned_of:
            say(warning)
    return ended


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False))
    bar = Progress(*columns, console=Console(stderr=True))
    bar.add_task("", total=None)
    return bar


class LogFollower:
    def __init__(self, client: Client, job: int, task: int, streams: Sequence[str], shown: int = 0) -> None:
        self._client, self._job, self._task, self._streams = client, job, task, streams
        self._shown = shown  # attempts
        self.is_mid_line = False  # on stdout
        self._offsets: dict[tuple[int, str], int] = {}
        self._reporter = WaitReporter()

    def follow(self) -> bool:
        """Returns whether it succeeded."""
        return next(done for done in poll(self._look, None, "", slowest=0.25) if done is not None)

    def _look(self) -> bool | None:
        job = self._client.job(self._job)
        attempts = list(self._client.attempts(self._job, self._task))
        for attempt in attempts[self._shown :]:
            try:
                are_whole = [self.show_log(attempt["id"], stream) for stream in self._streams]
            except Refused as refusal:
                if refusal.status == 404:  # it had been sent ahead, and its worker has handed it back
                    return None
                raise
            if not (all(are_whole) and attempt["ended_at"]):  # if it ended after it was read, its decision is missing
                return None
            self._shown += 1
            decision = attempt["decision"]
            story = tell(f"Attempt {attempt['number']} on {attempt['worker']}", ending(attempt), attempt["detail"])
            is_last = decision["action"] in _FINAL if decision else attempt["outcome"] == "succeeded"
            if decision and not (is_last and job["kind"] == "single"):
                say(f"{story} {decision['reason']}")
            if is_last and job["kind"] == "array" and attempt is attempts[-1]:
                return not decision or decision["action"] == "succeed"
        if is_over(job):
            say(job["reason"]["message"])
            return job["state"] == "succeeded"
        self._reporter.explain_wait(job, ["pending"])
        return None

    def show_whole_log(self, attempt: int, stream: str) -> None:
        """Of an attempt that has ended. Its output may still be on its way."""
        next(filter(None, poll(lambda: self.show_log(attempt, stream), None, "", slowest=0.25)))

    def show_log(self, attempt: int, stream: str) -> bool:
        """What is new of it. Returns whether that was all."""
        query = {"stream": stream, "offset": self._offsets.get((attempt, stream), 0)}
        response = self._client.api.request("GET", route("attempts", attempt, "log"), params=query)
        self._offsets[attempt, stream] = int(response.headers["X-Log-Next-Offset"])
        output = (sys.stderr if stream == "stderr" and len(self._streams) > 1 else sys.stdout).buffer
        output.write(response.content)
        output.flush()
        if stream == "stdout" and response.content:
            self.is_mid_line = not response.content.endswith(b"\n")
        return response.headers["X-Log-Complete"] == "true"
