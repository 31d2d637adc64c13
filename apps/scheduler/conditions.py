"""Reports queues that are delayed and jobs that run too long, and the end of every kind of condition."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import OuterRef, QuerySet, Subquery

from apps.failures.models import Cause
from apps.jobs.models import UNFINISHED, Job, State, Task
from apps.jobs.models.kinds import BEHAVIOURS
from apps.jobs.queries.reasons import Explainer
from apps.queues.models import Breaker, Queue
from apps.scheduler.batch_writer import OUTAGES
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.schedules import TURNED_OFF
from apps.schedules.models import Schedule
from apps.webhooks import transitions
from apps.webhooks.models import Condition
from apps.webhooks.transitions import Notice
from apps.workers.models import Quarantine, Worker
from controlplane.core.parsing.units import format_duration

_EVERY = timedelta(seconds=5)
_JOBS_READ = 2000
_DELAYS_AT_ONCE = 20
_OVERRUNS_AT_ONCE = 200
_ENDED_AT_ONCE = 500
_QUIET_AFTER = timedelta(hours=1)

Endings = dict[str, str]  # a sentence for each subject whose condition is over


class _RunningJob(NamedTuple):
    pk: int
    queue: str
    app_id: str
    policy: Any
    kind: str
    state: str
    started_at: datetime | None
    retried_at: datetime | None


class ConditionMonitor:
    """Every few seconds, if there are notifications. It reads no waiting or finished job but those that it reports."""

    def __init__(self) -> None:
        self._checked_at: datetime | None = None
        self._after_job = 0

    def check(self, current: SchedulerPass, upkeep: bool) -> None:
        if not upkeep or (self._checked_at and abs(current.now - self._checked_at) < _EVERY):
            return
        if not current.pending.notifications:
            return
        self._checked_at = current.now
        known: dict[str, dict[str, int]] = defaultdict(dict)
        for event, subject, pk in Condition.objects.values_list("event", "subject", "id"):
            known[event][subject] = pk
        delays = _delays(current)
        finders: dict[str, Callable[[Collection[str]], Endings]] = {
            "queue.delayed": partial(_delays_over, delays),
            "job.overrunning": partial(_overruns_over, current),
            "cause.new": partial(_causes_over, current.now),
            "schedule.skipped": _schedules_over,
            "schedule.refused": _schedules_over,
            "worker.lost": _losses_over,
            "worker.quarantined": _quarantines_over,
            "breaker.opened": _breakers_over,
        }
        over = ((ids[subject], why) for event, ids in known.items() for subject, why in finders[event](ids).items())
        endings = dict(islice(over, _ENDED_AT_ONCE))
        begun = [
            *_delay_notices(
                current, {name: each for name, each in delays.items() if name not in known["queue.delayed"]}
            ),
            *self._overrun_notices(current, known["job.overrunning"]),
        ]
        if endings or begun:
            current.write(partial(transitions.end_conditions, endings, current.now), *begun)

    def _overrun_notices(self, current: SchedulerPass, known: Collection[str]) -> Iterator[Notice]:
        """Of the next batch of running jobs."""
        batch = _read(Job.objects.filter(state=State.RUNNING, id__gt=self._after_job).order_by("id")[:_JOBS_READ])
        found = ((job.pk, _overrun(current, job)) for job in batch if str(job.pk) not in known)
        late = dict(islice(((pk, each) for pk, each in found if each), _OVERRUNS_AT_ONCE))
        if len(late) == _OVERRUNS_AT_ONCE:
            self._after_job = max(late)
        else:
            self._after_job = batch[-1].pk if len(batch) == _JOBS_READ else 0
        for job in Job.objects.filter(id__in=late).order_by("id").only("name", "kind", "queue", "tags", "app"):
            ran, limit = late[job.pk]
            message = f"It has run for {format_duration(ran)}, and alerts.max_runtime is {format_duration(limit)}."
            data = {name: getattr(job, name) for name in ("id", "name", "kind", "queue", "tags")}
            data |= {"app": job.app_id, "runtime": round(ran), "limit": limit}
            yield Notice("job.overrunning", data | {"reason": {"code": "max_runtime", "message": message}})


def _read(jobs: QuerySet[Job]) -> list[_RunningJob]:
    return list(map(_RunningJob._make, jobs.values_list(*_RunningJob._fields)))


def _overrun(current: SchedulerPass, job: _RunningJob) -> tuple[float, float] | None:
    """How long it has run and its limit, if it is past that."""
    try:
        policy = current.resolver.for_job(job)
        if (limit := policy["alerts.max_runtime"]) is None or job.started_at is None:
            return None
        is_own = policy.sources["alerts.max_runtime"].startswith(("app:", "job:"))
        ran = (current.now - max(job.started_at, job.retried_at or job.started_at)).total_seconds()
        return (ran, limit) if ran > limit and (is_own or not BEHAVIOURS[job.kind].runs_until_stopped) else None
    except OUTAGES:
        raise
    except Exception as error:
        current.record_error(job.pk, error)
        return None


def _overruns_over(current: SchedulerPass, subjects: Collection[str]) -> Endings:
    endings = dict.fromkeys(subjects, "It has ended.")
    for job in _read(Job.objects.filter(id__in=subjects)):
        if job.state not in UNFINISHED:
            endings[str(job.pk)] = "It was cancelled." if job.state == State.CANCELLED else f"It {job.state}."
        elif _overrun(current, job):
            del endings[str(job.pk)]
        else:
            endings[str(job.pk)] = "It is within alerts.max_runtime now."
    return endings


def _due_in(queue: object) -> QuerySet[Task]:
    return Task.objects.filter(queue=queue, lane__isnull=False).order_by("due_at")


def _delays(current: SchedulerPass) -> dict[str, tuple[float, float]]:
    """The longest wait and the limit, of each queue that is past it. It reads one entry of an index for a queue."""
    if not current.pending.due_tasks:
        return {}
    oldest = Queue.objects.annotate(since=Subquery(_due_in(OuterRef("name")).values("due_at")[:1]))
    found = {}
    for queue, since in oldest.values_list("name", "since"):
        limit = since and current.resolver.inherited(queue, "")["alerts.max_wait"]
        if limit and (waited := (current.now - since).total_seconds()) > limit:
            found[queue] = waited, limit
    return found


def _delay_notices(current: SchedulerPass, delays: dict[str, tuple[float, float]]) -> Iterator[Notice]:
    explainer = Explainer(current.now)
    for queue, (waited, limit) in islice(delays.items(), _DELAYS_AT_ONCE):
        if (task := _due_in(queue).select_related("job").first()) is None:
            continue
        job = task.job
        try:
            reason = explainer.statuses([job])[job.pk].reason
        except OUTAGES:
            raise
        except Exception as error:
            current.record_error(job.pk, error)
            continue
        message = f"Job {job.pk} has waited {format_duration(waited)}, and alerts.max_wait is {format_duration(limit)}."
        data = {"queue": queue, "job": job.pk, "app": job.app_id, "tags": job.tags, "waited": round(waited)}
        data |= {"limit": limit, "reason": {"code": reason.code, "message": f"{message} {reason.message}"}}
        yield Notice("queue.delayed", data)


def _delays_over(delayed: Collection[str], subjects: Collection[str]) -> Endings:
    return {queue: "Nothing has waited longer than alerts.max_wait." for queue in subjects if queue not in delayed}


def _causes_over(now: datetime, subjects: Collection[str]) -> Endings:
    recent = Cause.objects.filter(last_seen__gt=now - _QUIET_AFTER).values_list("id", flat=True)
    return dict.fromkeys(set(subjects) - set(map(str, recent)), "It has not been seen for an hour.")


def _schedules_over(subjects: Collection[str]) -> Endings:
    """One that starts its work again says so itself."""
    found = Schedule.objects.filter(name__in=subjects).values_list("name", "enabled", "last_note")
    is_paused = {name: not enabled and note != TURNED_OFF for name, enabled, note in found}
    return _over(subjects, is_paused, {True: "It is paused.", None: "It was deleted."})


def _losses_over(subjects: Collection[str]) -> Endings:
    found = Worker.objects.filter(name__in=subjects).values_list("name", "presence")
    sentences = {"online": "It is back.", "offline": "It has shut down.", None: "It was removed."}
    return _over(subjects, dict(found), sentences)


def _over(subjects: Collection[str], states: dict[str, Any], sentences: dict[Any, str]) -> Endings:
    return {subject: sentences[states.get(subject)] for subject in subjects if states.get(subject) in sentences}


def _quarantines_over(subjects: Collection[str]) -> Endings:
    held = Quarantine.objects.filter(Quarantine.ACTIVE).values_list("worker__name", "app")
    endings = {}
    for subject in set(subjects) - set(map(" ".join, held)):
        worker, app = subject.split(" ", 1)
        ended = Quarantine.objects.filter(worker__name=worker, app=app, ended_at__isnull=False).order_by("-ended_at")
        endings[subject] = ended.values_list("ending", flat=True).first() or "The worker was removed."
    return endings


def _breakers_over(subjects: Collection[str]) -> Endings:
    closed = set(subjects) - set(Breaker.objects.values_list("queue", flat=True))
    return dict.fromkeys(closed, "Its jobs start as usual again.")
