"""What a bulk action has done, in the same words for the pages, REST and the terminal."""

from collections.abc import Mapping
from typing import Any

from apps.jobs.models import BulkAction
from controlplane.core.parsing.units import format_count

Verb = BulkAction.Verb
_DONE = {Verb.CANCEL: "Cancelled {}.", Verb.RETRY: "Retried {}.", Verb.RUN_NOW: "Ended the wait of {}."}
_DONE |= {Verb.USE_LATEST: "Moved {} to the latest version."}
_ALREADY = {Verb.CANCEL: "had been cancelled already", Verb.RUN_NOW: "had no timed wait to end"}
_ALREADY |= {Verb.USE_LATEST: "had the latest version already"}
_QUEUES_NAMED = 3


def summary_of(action: BulkAction) -> str:
    verb, noun = Verb(action.action), "job" if action.dependants is None else "dependant"
    if not action.matched:
        return "No job matches that you may act on." if action.dependants is None else "Retried 0 dependants."
    sentences = [_DONE[verb].format(format_count(action.done, noun)) if action.done else f"No {noun} was changed."]
    in_all: dict[str, Any] = {"code": "", "count": action.skipped, "example": action.first_refusal}
    for skip in action.skips or [in_all] * bool(action.skipped):  # release 0.1.0 kept only the first reason
        count = format_count(skip["count"], noun)
        if skip["code"] == BulkAction.ALREADY:
            sentences.append(f"{count} {_ALREADY[verb]}.")
        else:
            sentences.append(f"Skipped {count}{', for example' if skip['count'] > 1 else ''}: {skip['example']}")
    sentences.append(format_held(action.held, "is still held", "are still held"))
    if (left := action.matched - action.done - action.skipped) > 0:
        if not action.finished_at:
            sentences.append(f"The scheduler goes on with the other {left:,}.")
        elif action.chosen is not None:
            sentences.append(f"It did not reach the other {left:,}. {action.first_refusal}")
    return " ".join(filter(None, sentences))


def format_held(held: Mapping[str, int], of_one: str, of_many: str) -> str:
    if not (count := sum(held.values())):
        return ""
    queues = sorted(held)
    named = ", ".join(queues[:_QUEUES_NAMED]) + (" and others" if queues[_QUEUES_NAMED:] else "")
    verb, kind = of_one if count == 1 else of_many, "queues" if queues[1:] else "queue"
    return f"{format_count(count, 'job')} {verb} by the paused {kind} {named}."
