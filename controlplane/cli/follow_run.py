"""Following a workflow's run, and showing its steps."""

import json
import time
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from controlplane.cli.common import print_table, say, span
from controlplane.cli.follow import EXPLAIN_AFTER, cancelling_on_interrupt
from controlplane.cli.progress_bar import ProgressBar
from controlplane.core.outcomes import first_line
from mulligan import Client
from mulligan.types import FINISHED, Run, Step

_FAILURES_TOLD = 5
_NOT_DUE = ("dependency", "starting")


class _StepReporter:
    """Says when each step starts and ends, and why steps wait. A terminal also gets a bar."""

    def __init__(self, done_before: Iterable[str]) -> None:
        self.bar = ProgressBar()
        self._states: dict[str, str] = dict.fromkeys(done_before, "succeeded")
        self._waiting_since: dict[str, float] = {}  # by reason, since a thousand steps may share one

    def show(self, run: Run) -> None:
        steps = run["steps"]
        news = [_news(step) for step in steps if self._states.get(step["name"]) != step["state"]]
        self._states = {step["name"]: step["state"] for step in steps}
        for line in filter(None, [*news, *self._lasting_waits(steps)]):
            self.bar.hide()
            say(line)
        ended = sum(step["state"] in (*FINISHED, "skipped") for step in steps)
        active = next((f"{step['name']}: {step['reason']['message']}" for step in steps if _is_active(step)), "")
        as_job: Any = {"state": run["state"], "kind": "single"}
        self.bar.show(as_job | {"progress": {"done": ended, "total": len(steps), "message": active}})

    def _lasting_waits(self, steps: list[Step]) -> list[str]:
        now = time.monotonic()
        waiting = {
            step["reason"]["code"]: step for step in reversed(steps) if step["state"] == "pending" and _is_active(step)
        }
        self._waiting_since = {code: self._waiting_since.get(code, now) for code in waiting}
        lasting = [code for code, since in self._waiting_since.items() if now - since >= EXPLAIN_AFTER]
        self._waiting_since |= dict.fromkeys(lasting, float("inf"))
        return [f"Step {waiting[code]['name']} waits. {waiting[code]['reason']['message']}" for code in lasting]


def _is_active(step: Step) -> bool:
    is_due = bool(step["job"]) or step["reason"]["code"] not in _NOT_DUE
    return is_due and step["state"] in ("pending", "running", "backoff")


def _news(step: Step) -> str:
    """Why a step failed is said at the end too, but other steps may run for long before that."""
    name, why = step["name"], step["reason"]["message"]
    return {
        "running": f"Step {name} is running, as job {step['job']}.",
        "backoff": f"Step {name} will be retried. {why}",
        "succeeded": f"Step {name} succeeded in {span(step['started_at'], step['ended_at'])}.",
        "failed": f"Step {name} failed. {why}",
        "cancelled": f"Step {name} was cancelled." if step["job"] else "",
        "skipped": f"Step {name} is skipped. {why}",
    }.get(step["state"], "")


def wait_for_run(
    client: Client, run: int, timeout: float | None, cancel_on_interrupt: bool = False, done_before: Iterable[str] = ()
) -> Run:
    reporter = _StepReporter(done_before)
    try:
        with cancelling_on_interrupt(client, run, Client.cancel_run) if cancel_on_interrupt else nullcontext():
            return client.wait_for_run(run, timeout, reporter.show)
    finally:
        reporter.bar.hide()


def tell_end(run: Run, as_json: bool) -> None:
    if not as_json:
        print_steps(run)
    say(f"Run {run['id']} {run['state']}. {run['reason']['message']}")
    advise(run)


def print_steps(run: Run) -> None:
    rows = [
        (step["name"], step["state"], step["job"], span(step["started_at"], step["ended_at"]), _outcome(run, step))
        for step in run["steps"]
    ]
    print_table(("STEP", "STATE", "JOB", "TOOK", "RESULT OR WHY"), rows)


def _outcome(run: Run, step: Step) -> str:
    if step["state"] != "succeeded":
        return step["reason"]["message"]
    whole = "" if step["result"] is None else json.dumps(step["result"], ensure_ascii=False)
    if step["result_omitted"] or first_line(whole) != whole:
        return f"{first_line(whole)} (see `mulligan workflow result {run['id']} {step['name']}`)".strip()
    return whole


def advise(run: Run) -> None:
    """The commands that come next, if a step has not succeeded."""
    failed = [step for step in run["steps"] if step["state"] == "failed" and step["job"]]
    for step in failed[:_FAILURES_TOLD]:
        say(f"For the output of step {step['name']}: mulligan logs {step['job']}")
    if run["counts"]["failed"] or run["counts"]["cancelled"]:
        say(f"To rerun what did not succeed: mulligan workflow retry {run['id']} --wait (after a fix, add --latest)")
