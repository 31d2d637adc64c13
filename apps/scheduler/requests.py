"""Serves running programs' requests: to add tasks, save or load a checkpoint, join a group, or judge an exception.

Each is answered once it is committed. Workers repeat those that get no answer.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from apps.jobs.models import Attempt, Job
from apps.jobs.queries import items
from apps.jobs.transitions import celery_ends, checkpoints, task_creation
from apps.jobs.transitions.start import record_starts
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.scheduler import groups
from apps.scheduler.incremental import IncrementalRunner, Steps
from apps.scheduler.reports import attempts_of
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.parsing.errors import BadValue, Invalid
from controlplane.wire.messages import Add, Answer, AttemptRequest, Join, Judge, Load, Save, Update, is_large

_MOST_SENT = 8 * 2**20  # in one pass; the rest ask again


@dataclass(frozen=True, eq=False)
class _ReceivedRequest:
    """A program's request, with the attempt that made it and the update that brought it."""

    update: Update
    serial: int
    request: AttemptRequest
    attempt: Attempt

    @property
    def call(self) -> str:
        return f"{self.attempt.pk}:{self.serial}"

    def answer(self, current: SchedulerPass, answer: Answer) -> None:
        current.publisher.orders_for(self.update.worker, self.update.incarnation).answers[self.serial] = answer

    def record_error(self, current: SchedulerPass, error: Exception) -> None:
        current.record_error(self.attempt.job_id, error)


def answer_requests(current: SchedulerPass, updates: Sequence[Update], work: IncrementalRunner) -> None:
    asked = [
        (u, n, request) for u in updates for n, request in u.requests.items() if isinstance(request, AttemptRequest)
    ]
    attempts, small, judged = attempts_of(request.ticket for _, _, request in asked), [], []
    for update, serial, request in asked:
        if (attempt := attempts.get(request.ticket)) is None:
            orders = current.publisher.orders_for(update.worker, update.incarnation)
            orders.answers[serial] = Answer("This attempt is unknown.")
            continue
        item = _ReceivedRequest(update, serial, request, attempt)
        if isinstance(request, Add):
            work.start(item.call, _add(item, request), item.record_error)
        elif isinstance(request, Judge):
            judged.append((item, request))
        elif is_large(request):
            work.start(item.call, _save(item), item.record_error)
        else:
            small.append(item)
    _judge(current, judged)
    _commit(current, small, _carry_out)
    # One that has just joined may have started too late to hear who is gone.
    groups.send_status(current, [item.attempt for item in small if isinstance(item.request, Join)])


def _judge(current: SchedulerPass, asked: Sequence[tuple[_ReceivedRequest, Judge]]) -> None:
    def write(changes: UnitOfWork, batch: Sequence[tuple[_ReceivedRequest, Judge]]) -> list[bool | None]:
        return celery_ends.judge(changes, [(item.attempt, request) for item, request in batch])

    for batch, verdicts in current.change_jobs(asked, lambda pair: pair[0].attempt.job_id, write):
        for (item, _), is_final in zip(batch, verdicts, strict=True):
            item.answer(current, Answer(is_final=is_final))
    if asked:
        current.publisher.publish()  # each of them holds a slot meanwhile


def _commit(
    current: SchedulerPass,
    asked: Sequence[_ReceivedRequest],
    carry_out: Callable[[UnitOfWork, _ReceivedRequest], Answer],
) -> None:
    def write(changes: UnitOfWork, batch: Sequence[_ReceivedRequest]) -> dict[_ReceivedRequest, Answer]:
        answers, sent = {}, 0
        for item in batch:
            if sent < _MOST_SENT or not isinstance(item.request, Load):
                answers[item] = answer = carry_out(changes, item)
                sent += len(answer.data or b"")
        return answers

    for _, answers in current.change_jobs(asked, lambda item: item.attempt.job_id, write):
        for item, answer in answers.items():
            item.answer(current, answer)


def _carry_out(changes: UnitOfWork, item: _ReceivedRequest) -> Answer:
    request, attempt = item.request, item.attempt
    if attempt.ended_at:
        return Answer("This attempt has been given up.")
    if isinstance(request, Load):
        return Answer(data=checkpoints.load(changes, attempt))
    if isinstance(request, Save):
        checkpoints.save(changes, attempt, item.serial, request.data)
    else:
        attempt.start(attempt.started_at or changes.now)
        attempt.ready_at = attempt.ready_at or changes.now
        record_starts(changes, [attempt])
    return Answer()


def _save(item: _ReceivedRequest) -> Steps:
    current = yield
    item.attempt.refresh_from_db(fields=["ended_at"])
    _commit(current, [item], _carry_out)


def _add(item: _ReceivedRequest, request: Add) -> Steps:
    """The items are checked outside any transaction. A job keeps its version while its driver runs."""
    current = yield
    if (count := task_creation.added_by(item.call)) is not None:
        return item.answer(current, Answer(count=count))
    job, checked = Job.objects.select_related("definition").get(id=item.attempt.job_id), []
    try:
        task_creation.require_open(job, item.attempt)
        for some in items.read_in_slices(job, json.loads(request.items)):
            checked += some
            current = yield
    except BadValue as error:
        return item.answer(current, Answer(str(error)))
    except Invalid as error:
        return item.answer(current, Answer(_format_errors(error)))
    return _commit(current, [item], partial(_store, checked, request.keys))


def _store(checked: list[dict[str, Any]], keys: Sequence[str], changes: UnitOfWork, item: _ReceivedRequest) -> Answer:
    try:
        return Answer(count=task_creation.add(changes, item.attempt, item.call, checked, keys))
    except BadValue as error:
        return Answer(str(error))


def _format_errors(error: Invalid) -> str:
    lines = []
    for found in error.errors:
        position, _, name = found.field.partition(".")
        lines.append(f"Item {int(position) + 1}{name and ', '}{name}: {found.message}")
    return "\n".join(["No task was added.", *lines])
