"""What a bulk action does to one batch of locked jobs."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from django.core.exceptions import PermissionDenied

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.catalog.models import Definition
from apps.jobs.models import BulkAction, Job, State
from apps.jobs.services import operations
from apps.jobs.services.versions import MovePlanner, require_unfinished
from apps.jobs.transitions import control, versions
from apps.jobs.transitions.dependencies import keep_waiting
from apps.jobs.transitions.unit_of_work import UnitOfWork
from controlplane.core.parsing.errors import Conflict, Invalid

_ALREADY = {
    BulkAction.Verb.CANCEL.value: "was cancelled already",
    BulkAction.Verb.RUN_NOW.value: "has no timed wait",
    BulkAction.Verb.USE_LATEST.value: "needs no move: it has the latest version",
}


def _already(verb: str, job: int) -> Conflict:
    return Conflict(f"Job {job} {_ALREADY[verb]}.", BulkAction.ALREADY)


def why_not_reached(actor: Actor, action: BulkAction, ids: list[int]) -> Iterator[Conflict]:
    """For jobs that were chosen, and are not among those that match and that the actor may act on."""
    visible = operations.visible_jobs(actor).only("state", "queue", "owner").in_bulk(ids) if ids else {}
    for pk in ids:
        if (job := visible.get(pk)) is None:
            yield Conflict(f"Job {pk} has been deleted, or you may not see it.", "gone")
        elif action.action == BulkAction.Verb.CANCEL and job.state == State.CANCELLED:
            yield _already(action.action, pk)
        elif not actor.has(role := _role_for(actor, action, job), job.queue):
            yield Conflict(f"It takes the {role} role to do this to job {pk}.", "forbidden")
        else:
            yield Conflict(f"Job {pk} no longer matches the filter. Its state is {job.state}.", "no_longer_matches")


def _role_for(actor: Actor, action: BulkAction, job: Job) -> Role:
    is_hurry = action.action == BulkAction.Verb.RUN_NOW
    return Role.OPERATOR if is_hurry else operations.role_to_cancel_or_retry(actor, job)


class Batch:
    """Each step drops the jobs that refuse it, and keeps the reason for each in `refusals`."""

    def __init__(self, changes: UnitOfWork, actor: Actor, jobs: list[Job]) -> None:
        self.refusals: dict[Job, Conflict] = {}
        self._changes, self._actor, self._jobs = changes, actor, jobs

    def apply(self, action: BulkAction) -> None:
        if action.shown_at:
            self._jobs = self._each(self._jobs, self._as_shown(action, action.shown_at))
        if action.dependants is not None:
            self._revive(action.latest)
        elif action.action == BulkAction.Verb.RETRY:
            self._retry(self._jobs, action.latest)
        elif action.action == BulkAction.Verb.USE_LATEST:
            self._use_latest()
        else:
            transition = control.cancel if action.action == BulkAction.Verb.CANCEL else control.run_now

            def change(job: Job) -> None:
                if not transition(self._changes, job, self._actor.name):
                    raise _already(action.action, job.pk)

            self._each(self._jobs, change)

    def move_only(self) -> None:
        """Ahead of their retry."""
        self._move(self._plan([job for job in self._jobs if job.can_be_retried]))

    def _as_shown(self, action: BulkAction, at: datetime) -> Callable[[Job], None]:
        newer = Definition.objects.filter(number__gt=1, created_at__gt=at).order_by("number")
        unseen = dict(newer.values_list("app_name", "number")) if action.moves_jobs else {}

        def check(job: Job) -> None:
            if job.retried_at and job.retried_at > at:
                raise Conflict(f"Job {job.pk} has been retried since it was shown.", "retried")
            if action.action == BulkAction.Verb.RETRY and job.ended_at and job.ended_at > at:
                raise Conflict(f"Job {job.pk} had not ended when it was shown.", "changed")
            if app := next(filter(unseen.get, (job.app_id, (job.driver or {}).get("app", ""))), None):
                raise Conflict(f"App {app} has got version {unseen[app]} since job {job.pk} was shown.", "new_version")

        return check

    def _revive(self, latest: bool) -> None:
        def check(job: Job) -> None:
            operations.require_own_or_operator(self._actor, job, "retry")
            if job.end_code not in ("", "dependency_failed"):
                raise Conflict(f"Job {job.pk} has ended for another reason since: its state is {job.state}.")

        jobs = self._each(self._jobs, check)
        not_failed_yet = [job for job in jobs if not job.is_finished]
        self._retry([job for job in jobs if job.is_finished], latest)
        if latest:
            self._move(self._plan(not_failed_yet))
        keep_waiting(self._changes, [job for job in not_failed_yet if job not in self.refusals])

    def _retry(self, jobs: list[Job], latest: bool) -> None:
        moves = self._plan([job for job in jobs if job.can_be_retried]) if latest else {}
        jobs = [job for job in jobs if job not in self.refusals]
        for queue, count in Counter(job.queue for job in jobs if job.can_be_retried).items():
            try:
                operations.readmit(queue, count)
            except Conflict as refusal:
                self.refusals |= {job: refusal for job in jobs if job.queue == queue}
                jobs = [job for job in jobs if job.queue != queue]
        others = control.retry_singles(self._changes, jobs, self._actor.name)
        self._each(others, partial(control.retry, self._changes, by=self._actor.name))
        self._move(moves)

    def _use_latest(self) -> None:
        moves = self._plan(self._each(self._jobs, require_unfinished))
        self.refusals |= {job: _already(BulkAction.Verb.USE_LATEST, job.pk) for job in moves if not moves[job]}
        self._move(moves)

    def _plan(self, jobs: list[Job]) -> dict[Job, versions.Move | None]:
        planner, moves = MovePlanner(jobs, self._actor.access(Role.SUBMITTER)), dict[Job, versions.Move | None]()
        self._each(jobs, lambda job: moves.setdefault(job, planner.plan(job)))
        return moves

    def _move(self, moves: dict[Job, versions.Move | None]) -> None:
        wanted = [move for job, move in moves.items() if move and job not in self.refusals]
        versions.move(self._changes, wanted, self._actor.name)

    def _each(self, jobs: list[Job], step: Callable[[Job], object]) -> list[Job]:
        for job in jobs:
            try:
                step(job)
            except Conflict as refusal:
                self.refusals[job] = refusal
            except Invalid as refusal:
                self.refusals[job] = Conflict(str(refusal.errors[0]), "does_not_fit")
            except PermissionDenied as refusal:
                self.refusals[job] = Conflict(f"Job {job.pk}: {refusal}", "forbidden")
        return [job for job in jobs if job not in self.refusals]
