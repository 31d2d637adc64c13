"""What a bulk action does to one batch of locked jobs."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from django.core.exceptions import PermissionDenied

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.jobs.models import BulkAction, Job
from apps.jobs.services import operations
from apps.jobs.services.versions import MovePlanner, require_unfinished
from apps.jobs.transitions import control, versions
from apps.jobs.transitions.dependencies import keep_waiting
from apps.jobs.transitions.unit_of_work import UnitOfWork
from controlplane.core.parsing.errors import Conflict, Invalid


class Batch:
    """Each step drops the jobs that refuse it, and keeps a sentence for each in `refusals`."""

    def __init__(self, changes: UnitOfWork, actor: Actor, jobs: list[Job]) -> None:
        self.refusals: dict[Job, str] = {}
        self._changes, self._actor, self._jobs = changes, actor, jobs

    def apply(self, action: BulkAction) -> None:
        if action.dependants is not None:
            self._revive(action.latest)
        elif action.action == BulkAction.Verb.RETRY:
            self._retry(self._jobs, action.latest)
        elif action.action == BulkAction.Verb.USE_LATEST:
            self._use_latest()
        else:
            transition = control.cancel if action.action == BulkAction.Verb.CANCEL else control.run_now
            self._each(self._jobs, partial(transition, self._changes, by=self._actor.name))

    def move_only(self) -> None:
        """Ahead of their retry."""
        self._move(self._plan([job for job in self._jobs if job.can_be_retried]))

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
                self.refusals |= {job: str(refusal) for job in jobs if job.queue == queue}
                jobs = [job for job in jobs if job.queue != queue]
        others = control.retry_singles(self._changes, jobs, self._actor.name)
        self._each(others, partial(control.retry, self._changes, by=self._actor.name))
        self._move(moves)

    def _use_latest(self) -> None:
        moves = self._plan(self._each(self._jobs, require_unfinished))
        self.refusals |= {
            job: f"Job {job.pk} needs no move: it has the latest version." for job in moves if not moves[job]
        }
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
                self.refusals[job] = str(refusal)
            except Invalid as refusal:
                self.refusals[job] = str(refusal.errors[0])
            except PermissionDenied as refusal:
                self.refusals[job] = f"Job {job.pk}: {refusal}"
        return [job for job in jobs if job not in self.refusals]
