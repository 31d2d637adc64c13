"""Duty: carry out what running programs ask for, and answer once it is committed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from apps.jobs.models import Attempt
from apps.jobs.transitions import checkpoints, growth
from apps.jobs.transitions.changes import Changes
from apps.jobs.transitions.start import record_starts
from apps.scheduler import groups
from apps.scheduler.context import Pass
from apps.scheduler.reports import attempts_of
from controlplane.core.faults import BadValue, Invalid
from controlplane.wire.messages import Add, Answer, Join, Load, Request, Save, Update

_MOST_SENT = 64 * 2**20


@dataclass(frozen=True, eq=False)
class _Asked:
    update: Update
    serial: int
    request: Request
    attempt: Attempt


def answer_requests(current: Pass, updates: Sequence[Update]) -> None:
    attempts = attempts_of(request.ticket for update in updates for request in update.requests.values())
    asked = []
    for update in updates:
        for serial, request in update.requests.items():
            if attempt := attempts.get(request.ticket):
                asked.append(_Asked(update, serial, request, attempt))
            else:
                current.mail.to(update.worker, update.incarnation).answers[serial] = Answer("This attempt is unknown.")

    def write(changes: Changes, batch: Sequence[_Asked]) -> dict[_Asked, Answer]:
        answers, sent = {}, 0
        for item in batch:
            if sent < _MOST_SENT or not isinstance(item.request, Load):  # the rest ask again
                answers[item] = answer = _carry_out(changes, item)
                sent += len(answer.data or b"")
        return answers

    for _, answers in current.change(asked, lambda item: item.attempt.job_id, write):
        for item, answer in answers.items():
            current.mail.to(item.update.worker, item.update.incarnation).answers[item.serial] = answer
    # One that has just joined may have started too late to hear who is gone.
    groups.tell(current, [item.attempt for item in asked if isinstance(item.request, Join)])


def _carry_out(changes: Changes, item: _Asked) -> Answer:
    request, attempt = item.request, item.attempt
    if isinstance(request, Add):
        return _add(changes, attempt, f"{attempt.pk}:{item.serial}", request)
    if attempt.ended_at:
        return Answer("This attempt has been given up.")
    if isinstance(request, Load):
        return Answer(data=checkpoints.load(changes, attempt))
    if isinstance(request, Save):
        checkpoints.save(changes, attempt, item.serial, request.data)
    else:
        attempt.started_at = attempt.started_at or changes.now
        attempt.ready_at = attempt.ready_at or changes.now
        record_starts(changes, [attempt])
    return Answer()


def _add(changes: Changes, attempt: Attempt, call: str, request: Add) -> Answer:
    try:
        return Answer(count=growth.add(changes, attempt, call, json.loads(request.items), request.keys))
    except BadValue as error:
        return Answer(str(error))
    except Invalid as error:
        lines = []
        for fault in error.faults:
            position, _, name = fault.field.partition(".")
            lines.append(f"Item {int(position) + 1}{name and ', '}{name}: {fault.message}")
        return Answer("\n".join(["No task was added.", *lines]))
