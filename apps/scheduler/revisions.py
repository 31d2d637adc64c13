"""Duty: bring policy edits into force, also for the tasks that already wait."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from django.db.models import Q

from apps.common.lookups import in_subtree
from apps.jobs.models import Task
from apps.jobs.transitions.finish import revise
from apps.policies.book import PolicyBook
from apps.policies.models import Revision
from apps.scheduler.context import Pass

_BATCH = 500


@dataclass(slots=True)
class _Sweep:
    revisions: set[int] = field(default_factory=set)
    after_task: int = 0


class Revisions:
    """Each edited scope is swept a batch at a time, so other work goes on and a small edit does not queue."""

    def __init__(self) -> None:
        self.book = PolicyBook()
        self._sweeps: dict[str, _Sweep] = {}

    def notice(self) -> None:
        for revision, scope in Revision.objects.filter(applied=False).values_list("id", "policy__scope"):
            sweep = self._sweeps.setdefault(scope, _Sweep())
            if revision not in sweep.revisions:
                sweep.revisions.add(revision)
                sweep.after_task = 0
                self.book = PolicyBook()

    def sweep(self, current: Pass) -> None:
        budget = _BATCH
        for scope in list(self._sweeps)[:20]:
            sweep = self._sweeps.pop(scope)
            waiting = Task.objects.filter(_in_scope(scope), revisable=True, id__gt=sweep.after_task)
            tasks = list(waiting.order_by("id").values_list("id", "job")[:_BATCH])
            done = current.change(tasks, itemgetter(1), lambda changes, batch: revise(changes, [t for t, _ in batch]))
            if sum(len(batch) for batch, _ in done) < len(tasks):
                self._sweeps[scope] = sweep  # again, until the row that raises is mended or its job is ended
            elif len(tasks) == _BATCH:
                self._sweeps[scope] = _Sweep(sweep.revisions, tasks[-1][0])
            else:
                current.guard.commit(list(sweep.revisions), _mark_applied, lambda _: None, current.now)
            if (budget := budget - len(tasks)) <= 0:
                break
        current.unfinished |= bool(self._sweeps)


def _mark_applied(ids: Sequence[int]) -> None:
    Revision.objects.filter(id__in=ids).update(applied=True)


def _in_scope(scope: str) -> Q:
    kind, _, name = scope.partition(":")
    if kind == "queue":
        return in_subtree(name, "job__queue")
    return Q(job__app=name) if kind == "app" else Q(job=int(name)) if kind == "job" else Q()
