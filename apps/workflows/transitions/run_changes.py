"""Collects the changes to locked runs, passes each step's end on to its followers, and ends the runs."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from django.db import transaction

from apps.common.ends import announce_ends
from apps.jobs.models import Job
from apps.webhooks import transitions as webhooks
from apps.workflows.models import UNFINISHED, Run, Step
from apps.workflows.queries.reasons import ending_of
from controlplane.core.alerts.events import Scope
from controlplane.core.workflows.conditions import skip_for
from controlplane.wire.ends import RunId

State = Step.State
StepKey = tuple[int, str]  # a run's id and a step's name

_STEP_FIELDS = ("ends", "state", "code", "message", "job", "due_at", "full_queue", "started_at", "ended_at")
_RUN_FIELDS = ("params", "state", "counts", "end_code", "end_message", "retries", "ended_at")
_STEPS_REACHED = 2000  # by the ends in one of the scheduler's transactions, not counting those that reach few
_FEW_STEPS = 10


class RunChanges:
    """The locked runs, and all changes to them until `save`. Get one from `changing_runs`.

    It reads only the steps that a change reaches, so a step costs the same in a run of any size.
    """

    def __init__(self, runs: dict[int, Run], now: datetime) -> None:
        self.runs, self.now = runs, now
        self._steps: dict[StepKey, Step] = {}
        self._read_whole: set[int] = set()
        self._changed: dict[int, Step] = {}
        self._untold: dict[int, Step] = {}  # their followers have yet to hear of a new end, or that there is none
        self._moved_runs: dict[int, Run] = {}
        self._ended_runs: list[Run] = []
        self._reached: Counter[int] = Counter()  # by run

    def others_hold(self, wanted: set[int]) -> set[int]:
        """Of the runs that were to be locked, those that were left out although they exist."""
        missing = wanted - self.runs.keys()
        return missing and set(Run.objects.filter(id__in=missing).values_list("id", flat=True))

    def may_end(self, step: Step, has_succeeded: bool = False) -> bool:
        """Whether this transaction has room for the steps that the end reaches. Any but a success may reach all."""
        run = step.run
        reach = len(step.followers) if has_succeeded or not step.followers else run.size
        if reach <= _FEW_STEPS or self._reached[run.pk] == run.size:
            return True
        if self._reached.total() >= _STEPS_REACHED:
            return False
        self._reached[run.pk] = min(run.size, self._reached[run.pk] + reach)
        return True

    def steps(self, keys: Collection[StepKey]) -> dict[StepKey, Step]:
        """Those that exist in the locked runs. Runs that are at the same steps share a query."""
        missing: dict[int, set[str]] = {}
        for run, name in keys:
            if run in self.runs and run not in self._read_whole and (run, name) not in self._steps:
                missing.setdefault(run, set()).add(name)
        runs_by_names: dict[frozenset[str], list[int]] = {}
        for run, wanted in missing.items():
            runs_by_names.setdefault(frozenset(wanted), []).append(run)
        for names, runs in runs_by_names.items():
            self._adopt(Step.objects.filter(run__in=runs, name__in=names))
        return {key: self._steps[key] for key in keys if key in self._steps}

    def all_steps(self, run: Run) -> list[Step]:
        self._read_all(run.pk)
        return sorted((step for step in self._steps.values() if step.run_id == run.pk), key=lambda step: step.position)

    def _read_all(self, run: int) -> None:
        if run not in self._read_whole:
            self._read_whole.add(run)
            self._adopt(Step.objects.filter(run=run))

    def _adopt(self, stored: Iterable[Step]) -> None:
        for step in stored:
            self._steps.setdefault((step.run_id, step.name), step).run = self.runs[step.run_id]

    def move(self, step: Step, state: str, code: str = "", message: str = "", **fields: Any) -> None:
        run, end = step.run, step.end
        if state != step.state:
            run.counts = dict(Counter(run.counts) + Counter([state]) - Counter([step.state]))
            step.ended_at = None if state in UNFINISHED else self.now
        step.state, step.code, step.message, step.due_at, step.full_queue = state, code, message, None, ""
        vars(step).update(fields)
        self._changed[step.pk], self._moved_runs[run.pk] = step, run
        if step.end != end:
            self._untold[step.pk] = step

    def follow_job(self, step: Step, job: Job) -> None:
        """Give a step the state of its job."""
        found = (job.state if job.is_finished else State.RUNNING, job.end_code, job.end_message)
        if found != (step.state, step.code, step.message):
            self.move(step, *found, started_at=job.retried_at or step.started_at, ended_at=job.ended_at)

    def judge(self, step: Step) -> None:
        """Decide whether a step that has no job is skipped, waits or is due."""
        if skip := skip_for(step.after, step.ends):
            self.move(step, State.SKIPPED, *skip)
        else:
            self.move(step, State.PENDING, due_at=self.now if len(step.ends) == len(step.after) else None)

    def tell_followers(self) -> None:
        """Pass on each new end, and each that a retry has undone, as far as it changes anything."""
        while self._untold:
            parents, self._untold = list(self._untold.values()), {}
            for parent in parents:
                if parent.state == State.SKIPPED and parent.followers:  # it may go on down a long chain
                    self._read_all(parent.run_id)
            followers = self.steps({(parent.run_id, name) for parent in parents for name in parent.followers})
            for parent in parents:
                for name in parent.followers:
                    follower = followers[parent.run_id, name]
                    follower.ends.pop(parent.name, None)
                    follower.ends |= {parent.name: parent.end} if parent.end else {}
                    self._changed[follower.pk] = follower
            for follower in followers.values():
                if follower.job is None:
                    self.judge(follower)

    def copy_ends(self, run: Run) -> None:
        """Bring the `ends` of all its steps up to date, and judge none of them."""
        steps = self.all_steps(run)
        ends = {step.name: end for step in steps if (end := step.end)}
        for step in steps:
            self._untold.pop(step.pk, None)
            if step.ends != (own := {name: ends[name] for name in step.after if name in ends}):
                step.ends, self._changed[step.pk] = own, step

    def count_retry(self, run: Run) -> None:
        run.retries += 1
        self._moved_runs[run.pk] = run

    def end(self, run: Run, state: str, code: str, message: str) -> None:
        run.state, run.end_code, run.end_message, run.ended_at = state, code, message, self.now
        self._moved_runs.pop(run.pk, None)
        self._ended_runs.append(run)

    def save(self) -> None:
        self.tell_followers()
        _write(self._changed.values(), _STEP_FIELDS)
        for run in list(self._moved_runs.values()):
            if any(run.counts.get(state) for state in UNFINISHED):
                run.state, run.end_code, run.end_message, run.ended_at = Run.State.RUNNING, "", "", None
            else:
                self.end(run, *ending_of(run))
        _write([*self._moved_runs.values(), *self._ended_runs], _RUN_FIELDS)
        if self._ended_runs:
            announce_ends([RunId(run.pk) for run in self._ended_runs])
            webhooks.post(map(_notice, self._ended_runs), self.now)


def _write(rows: Collection[Any], fields: Collection[str]) -> None:
    """As an upsert, which takes a tenth of the time of `bulk_update`."""
    if rows:
        table = type(next(iter(rows))).objects
        table.bulk_create(rows, update_conflicts=True, unique_fields=["id"], update_fields=fields)


def _notice(run: Run) -> webhooks.Notice:
    data = {"id": run.pk, "workflow": run.workflow, "state": run.state, "counts": run.counts}
    data |= {"schedule": run.schedule or None, "reason": {"code": run.end_code, "message": run.end_message}}
    return webhooks.Notice(f"run.{run.state}", data, partial(_scope, run.pk))


def _scope(run: int) -> Scope:
    jobs = list(Job.objects.filter(run=run).values_list("queue", "app", "tags"))
    return Scope({job[0] for job in jobs}, {job[1] for job in jobs}, {tag for job in jobs for tag in job[2]})


@contextmanager
def changing_runs(ids: Iterable[int], now: datetime, skip_locked: bool = False) -> Iterator[RunChanges]:
    """Lock these runs in a transaction, and save the changes at the end of the block.

    With `skip_locked`, the runs that another transaction holds are left out, and not waited for.
    """
    with transaction.atomic(savepoint=False):
        locked = Run.objects.filter(id__in=set(ids)).order_by("id").select_for_update(skip_locked=skip_locked)
        changes = RunChanges({run.pk: run for run in locked}, now)
        yield changes
        changes.save()
