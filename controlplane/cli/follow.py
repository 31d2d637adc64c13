"""Following a job: its output across retries, or its progress."""

import os
import signal
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from controlplane.cli.common import say
from controlplane.cli.log_printer import LogPrinter
from controlplane.cli.progress_bar import ProgressBar
from controlplane.core.failures.served import Served
from controlplane.core.outcomes import format_outcome, tell
from mulligan import Client, Refused
from mulligan.client import poll
from mulligan.types import Attempt, Decision, Job, is_over

EXPLAIN_AFTER = 1.5
_PROGRESS_EVERY = 10
_FINAL = ("fail", "fail_job", "succeed")


def ending(attempt: Attempt) -> str:
    how = (attempt["outcome"] or "", attempt["exit_code"], attempt["signal"] or "")
    raised = attempt.get("exception")  # an older server does not say
    return (format_outcome(*how, raised["class"], raised["message"]) if raised else format_outcome(*how)) or "running"


def verdict(decision: Decision) -> str:
    """Its reason, and what came of it. An older server gives only the reason."""
    served = Served(decision.get("waited"), decision.get("skipped", False), decision.get("withdrawn", False))
    line = decision.get("matched_line")
    return " ".join(
        filter(None, [decision["reason"], served.describe(decision["delay"]), line and f"Matched line: {line}"])
    )


@contextmanager
def cancelling_on_interrupt(
    client: Client, work: int, cancel_it: Callable[[Client, int], object] = Client.cancel
) -> Iterator[None]:
    """Ctrl-C or SIGTERM cancels a job or run, and the wait goes on until it stops. A second one leaves at once."""

    def cancel(signum: int, frame: object) -> None:
        signal.signal(signum, signal.SIG_DFL)
        with Client(client.api.url, patience=5) as other:  # the first may be in the middle of a request
            try:
                cancel_it(other, work)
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
            self._key, self._say_at = key, time.monotonic() + EXPLAIN_AFTER * (job["state"] == "pending")
        if key and time.monotonic() >= self._say_at:
            say(job["reason"]["message"])
            self._say_at = float("inf")


def wait_for(client: Client, job: int, timeout: float | None, warned_of: Collection[str] = ()) -> Job:
    reporter, said_at, bar = WaitReporter(), time.monotonic(), ProgressBar()

    def show(seen: Job) -> None:
        nonlocal said_at
        if bar.show(seen):
            return
        if seen["kind"] == "single" or not seen["started_at"]:
            reporter.explain_wait(seen)
        elif time.monotonic() - said_at > _PROGRESS_EVERY:
            say(seen["reason"]["message"])
            said_at = time.monotonic()

    try:
        ended = client.wait(job, timeout, show)
    finally:
        bar.hide()
    say(f"Job {job} {ended['state']}. {ended['reason']['message']}")
    for warning in ended["warnings"]:
        if warning not in warned_of:
            say(warning)
    return ended


class LogFollower:
    def __init__(
        self, client: Client, job: int, task: int, streams: Sequence[str], shown: int = 0, is_numbered: bool = False
    ) -> None:
        self._client, self._job, self._task = client, job, task
        self._shown = shown  # attempts
        self._reporter, self._bar = WaitReporter(), ProgressBar()
        self.printer = LogPrinter(client, streams, is_numbered, self._bar.hide)

    def follow(self) -> bool:
        """Returns whether it succeeded."""
        if self._bar.is_possible and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
            self._bar.is_possible = False  # the pipe's reader may print to the same terminal at any time
        try:
            return next(done for done in poll(self._look, None, "", slowest=0.25) if done is not None)
        finally:
            self._bar.hide()

    def _look(self) -> bool | None:
        job = self._client.job(self._job)
        attempts = list(self._client.attempts(self._job, self._task))
        for attempt in attempts[self._shown :]:
            try:
                is_whole = self.printer.show_new(attempt["id"])
            except Refused as refusal:
                if refusal.status == 404:  # it had been sent ahead, and its worker has handed it back
                    return None
                raise
            if not (is_whole and attempt["ended_at"]):  # if it ended after it was read, its decision is missing
                if not any(self.printer.open_lines.values()):  # a bar would overwrite it
                    self._bar.show(job | {"progress": None if attempt["ended_at"] else attempt.get("progress")})
                return None
            self._bar.hide()
            self._shown += 1
            decision = attempt["decision"]
            story = tell(f"Attempt {attempt['number']} on {attempt['worker']}", ending(attempt), attempt["detail"])
            is_last = decision["action"] in _FINAL if decision else attempt["outcome"] == "succeeded"
            if decision and not (is_last and job["kind"] == "single"):
                say(f"{story} {verdict(decision)}")
            if is_last and job["kind"] == "array" and attempt is attempts[-1]:
                return not decision or decision["action"] == "succeed"
        self._bar.hide()
        if is_over(job):
            say(job["reason"]["message"])
            return job["state"] == "succeeded"
        self._reporter.explain_wait(job, ["pending"])
        return None
