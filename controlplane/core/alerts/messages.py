"""Events in words, for people: what happened, why, and where to look."""

import unicodedata
from typing import Any, Literal, NamedTuple

from controlplane.core.alerts.events import END_OF, ENDS, PING
from controlplane.core.parsing.units import format_count, format_duration

Level = Literal["failure", "warning", "info", "success"]

_LONGEST_TEXT = 350  # PagerDuty refuses a summary of over 1,024 characters
_LONGEST_TITLE = 150


class Message(NamedTuple):
    """Few services escape a title, so it holds only checked names. Users' free text goes in the body."""

    title: str
    body: str
    path: str
    level: Level


class _Wording(NamedTuple):
    title: str
    path: str
    level: Level
    noun: str  # for a count


_JOB, _RUN, _CAUSE = "/jobs/{id}/", "/runs/{id}/", "/failures/?app={app}#cause-{id}"
_WORDINGS = {
    "job.failed": _Wording("Job {id} of {app} failed", _JOB, "failure", "failed job"),
    "job.limit_reached": _Wording("Job {id} of {app} reached a limit", _JOB, "failure", "failed job"),
    "job.succeeded": _Wording("Job {id} of {app} succeeded", _JOB, "success", "successful job"),
    "job.cancelled": _Wording("Job {id} of {app} was cancelled", _JOB, "info", "cancelled job"),
    "job.overrunning": _Wording("Job {id} of {app} is running too long", _JOB, "warning", "long-running job"),
    "job.overrun_ended": _Wording("Job {id} of {app} is no longer running too long", _JOB, "success", ""),
    "run.failed": _Wording("Run {id} of workflow {workflow} failed", _RUN, "failure", "failed run"),
    "run.succeeded": _Wording("Run {id} of workflow {workflow} succeeded", _RUN, "success", "successful run"),
    "run.cancelled": _Wording("Run {id} of workflow {workflow} was cancelled", _RUN, "info", "cancelled run"),
    "cause.new": _Wording("{app} fails in a new way", _CAUSE, "warning", "new cause"),
    "cause.quiet": _Wording("A new failure of {app} has stopped", _CAUSE, "success", ""),
    "queue.delayed": _Wording("Jobs wait too long in queue {queue}", "/jobs/{job}/", "warning", "queue delay"),
    "queue.recovered": _Wording("Queue {queue} is no longer delayed", "/queues/", "success", ""),
    "schedule.skipped": _Wording("Schedule {schedule} skipped a run", "/schedules/", "warning", "skipped run"),
    "schedule.refused": _Wording("A run of schedule {schedule} was refused", "/schedules/", "failure", "refused run"),
    "schedule.recovered": _Wording("Schedule {schedule} no longer misses runs", "/schedules/", "success", ""),
    "worker.lost": _Wording("Worker {worker} is lost", "/workers/", "failure", "lost worker"),
    "worker.recovered": _Wording("Worker {worker} is no longer lost", "/workers/", "success", ""),
    "worker.quarantined": _Wording("Worker {worker} is quarantined for {app}", "/workers/", "warning", "quarantine"),
    "worker.released": _Wording("Worker {worker} may run {app} again", "/workers/", "success", ""),
    "breaker.opened": _Wording(
        "The breaker of queue {queue} is open", "/failures/?window=1h&queue={queue}", "failure", "open breaker"
    ),
    "breaker.closed": _Wording("The breaker of queue {queue} is closed", "/queues/", "success", ""),
    PING: _Wording("A test from Mulligan", "/notifications/", "info", ""),
}


def one_line(text: object, most: int = _LONGEST_TEXT) -> str:
    """Without line breaks, control characters, or marks that turn the direction of text."""
    kept = (" " if unicodedata.category(char) in ("Cc", "Cf", "Cs") else char for char in str(text)[: 4 * most])
    line = " ".join("".join(kept).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def describe(event: str, data: dict[str, Any]) -> Message:
    """A failure's `data` may have a `cause`, with its `line` and whether it `is_new`."""
    wording = _WORDINGS[event]
    title = one_line(wording.title.format_map(data), _LONGEST_TITLE)
    lines = [_why(event, data)]
    if (cause := data.get("cause")) and cause["line"] and cause["line"] not in lines[0]:
        lines.append(f"Error: {one_line(cause['line'], 200)}")
    if cause and cause["is_new"]:
        lines.append("This cause is new.")
    facts = {"Name": data.get("name"), "Queue": None if "{queue}" in wording.title else data.get("queue")}
    facts |= {"Tags": ", ".join(data.get("tags", ())), "Host": data.get("host")}
    if known := [f"{label}: {one_line(value, 80)}" for label, value in facts.items() if value]:
        lines.append("; ".join(known))
    return Message(title, "\n".join(lines), wording.path.format_map(data), wording.level)


def _why(event: str, data: dict[str, Any]) -> str:
    if event == PING:
        return "Notifications reach this address."
    if event in ENDS:
        return f"{one_line(data['ending'])} The alert lasted {format_duration(data['lasted'])}."
    if event == "worker.lost":
        return "Its heartbeats have stopped. Its attempts count as lost."
    return one_line(data["reason"]["message"] if "reason" in data else data["evidence"])


def describe_count(event: str, count: int, latest: dict[str, Any], is_mixed: bool, is_over: bool) -> Message:
    """For the events that were only counted. With `is_mixed`, they have nothing but their type in common."""
    known = {"cause": latest["cause"] | {"is_new": False}} if "cause" in latest else {}
    wording, sample = _WORDINGS[event], describe(event, latest | known)
    title, path = format_count(count, f"more {wording.noun}"), sample.path
    if is_mixed:
        title += ", for various reasons" if event.endswith((".failed", ".limit_reached")) else ""
    elif event not in END_OF:
        title += f" of {latest.get('app') or latest['workflow']}"
        if cause := latest.get("cause"):
            title += ", with the same cause"
            path = f"/jobs/?q=cause:{cause['id']}" if event.startswith("job.") else path
    else:
        title = f"{sample.title}: {format_count(count, 'more time')}"
    body = f"The latest: {sample.title}.\n{sample.body}"
    if is_over:
        return Message(f"{one_line(title, _LONGEST_TITLE)}, now over", body, path, "success")
    return Message(one_line(title, _LONGEST_TITLE), body, path, sample.level)


def describe_last_end(event: str, data: dict[str, Any]) -> Message:
    """For the end of the last of several conditions that were counted together."""
    last, noun = describe(event, data), _WORDINGS[data["condition"]].noun
    return last._replace(title=f"Every counted {noun} is over", body=f"The last: {last.title}.\n{last.body}")
