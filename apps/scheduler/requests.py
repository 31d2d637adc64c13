"""Duty: carry out what running programs ask for, and answer once it is committed."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from apps.jobs.models import Attempt
from apps.jobs.transitions import growth
from apps.jobs.transitions.changes import Changes
from apps.scheduler.context import Pass
from apps.scheduler.reports import attempts_of
from controlplane.core.faults import BadValue, Invalid
from controlplane.wire.messages import Answer, Request, Update


class _Asked(NamedTuple):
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

    def write(changes: Changes, batch: Sequence[_Asked]) -> list[Answer]:
        return [_carry_out(changes, item) for item in batch]

    for batch, answers in current.change(asked, lambda item: item.attempt.job_id, write):
        for item, answer in zip(batch, answers, strict=True):
            current.mail.to(item.update.worker, item.update.incarnation).answers[item.serial] = answer


def _carry_out(changes: Changes, item: _Asked) -> Answer:
    request, call = item.request, f"{item.attempt.pk}:{item.serial}"
    try:
        return Answer(count=growth.add(changes, item.attempt, call, json.loads(request.items), request.keys))
    except BadValue as error:
        return Answer(str(error))
    except Invalid as error:
        lines = []
        for fault in error.faults:
            position, _, name = fault.field.partition(".")
            lines.append(f"Item {int(position) + 1}{name and ', '}{name}: {fault.message}")
        return Answer("\n".join(["No task was added.", *lines]))
