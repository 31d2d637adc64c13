"""The filters of the job list, for REST and the page alike."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.http import QueryDict

from apps.accounts.models import User
from apps.common.inputs import moment
from apps.common.lookups import in_subtree
from apps.jobs.models import Attempt, Job, State, Tag, TaskMessage
from apps.jobs.queries.counts import queues_within
from apps.jobs.queries.reasons import CODES, Explainer
from apps.jobs.queries.versions import is_outdated
from controlplane.core.outcomes import class_name
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import FieldErrors
from controlplane.core.policy import exception_names


@dataclass(frozen=True, slots=True)
class Filter:
    meaning: str
    read: Callable[[str], Any]
    condition: Callable[[Any, Explainer], Q]
    takes_commas: bool = True
    is_of_failure: bool = False  # its condition is on an attempt that failed for good; all such hold for the same one


_SKEW = timedelta(hours=2)  # between the clocks of web servers
_MOST_REPUTS_LISTED = 1000


def _since(at: datetime, _: Explainer) -> Q:
    """Ids rise with time, near enough, and a bound on them keeps a list from walking all of history."""
    edge = Job.objects.filter(created_at__lt=at - _SKEW).order_by("-created_at").values_list("id", flat=True).first()
    return Q(created_at__gte=at, id__gt=edge or 0)


def _until(at: datetime, _: Explainer) -> Q:
    edge = Job.objects.filter(created_at__gt=at + _SKEW).order_by("created_at").values_list("id", flat=True).first()
    return Q(created_at__lt=at, id__lt=edge or 2**62)


def _in_queue(queue: str, _: Explainer) -> Q:
    """With a list of ids, the database can still use its index of queues."""
    within = sorted({queue, *queues_within(queue)})
    reputs = Attempt.objects.filter(reput_to__gt="", reput_to__in=within).exclude(queue__in=within)
    ids = list(reputs.values_list("job", flat=True)[: _MOST_REPUTS_LISTED + 1])
    was_reput = Q(Exists(reputs.filter(job=OuterRef("pk")))) if ids[_MOST_REPUTS_LISTED:] else Q(id__in=ids)
    return Q(queue__in=within) | was_reput


def _number(text: str) -> int:
    return values.integer(text, 1, 2**62)


def read_version(given: object) -> int:
    return values.integer(given, 1, 2**31 - 1)


def _raised(name: str, _: Explainer) -> Q:
    """The index narrows them by the class's own name. The few classes that bear it are then judged as a rule would."""
    last_parts = [class_name(spelling) for spelling in exception_names.spellings(name)]
    attempts = Attempt.objects.filter(exception_name__gt="", exception_name__in=last_parts)
    if "." in name or last_parts[1:]:
        attempts = attempts.annotate(path=Cast(KT("exception__classes__0"), TextField()))
        paths = attempts.values_list("path", flat=True).distinct()
        attempts = attempts.filter(path__in=[path for path in paths if exception_names.any_matches([name], [path])])
    return Q(id__in=attempts.values("job"))


FILTERS = {
    "id": Filter("Its id.", _number, lambda job, _: Q(id=job)),
    "exit": Filter(
        "Has had an attempt that failed with this exit code.",
        lambda text: values.integer(text, 0, 255),
        lambda code, _: Q(id__in=Attempt.objects.filter(exit_code=code, decision__isnull=False).values("job")),
    ),
    "exception": Filter("Has had an attempt that raised this very class.", exception_names.read_name, _raised),
    "state": Filter("Its state.", lambda text: values.choice(text, State.values), lambda state, _: Q(state=state)),
    "queue": Filter("Submitted or re-put to this queue or one below it.", names.queue, _in_queue),
    "owner": Filter(
        "Submitted by this user.", values.text, lambda name, _: Q(owner__in=User.objects.filter(username=name))
    ),
    "app": Filter("Its app.", names.app, lambda app, _: Q(app=app)),
    "version": Filter("Has this version of its app.", read_version, lambda number, _: Q(version=number)),
    "outdated": Filter(
        "true: the latest version of its app would run it differently.",
        values.boolean,
        lambda wanted, _: is_outdated() if wanted else ~is_outdated(),
    ),
    "schedule": Filter("Submitted by this schedule.", names.schedule, lambda name, _: Q(schedule=name)),
    "run": Filter("A step of this run of a workflow.", _number, lambda run, _: Q(run=run)),
    "worker": Filter(
        "Has had an attempt on this worker.",
        names.worker,
        lambda worker, _: Q(id__in=Attempt.objects.filter(worker=worker).values("job")),
    ),
    "tag": Filter(
        "Has this tag.", values.text, lambda tag, _: Q(id__in=Tag.objects.filter(name=tag).values("job")), False
    ),
    "key": Filter("Has this concurrency key.", values.text, lambda key, _: Q(concurrency_key=key), False),
    "reason": Filter(
        "Its reason code.", lambda text: values.choice(text, CODES), lambda code, explainer: explainer.matching(code)
    ),
    "cause": Filter(
        "A task failed for good of this cause, by its id in failures/.",
        _number,
        lambda cause, _: Q(cause=cause),
        is_of_failure=True,
    ),
    "failed_on": Filter(
        "A task failed for good on this worker; with `cause`, of that cause.",
        names.worker,
        lambda worker, _: Q(worker=worker),
        is_of_failure=True,
    ),
    "failed_in": Filter(
        "A task failed for good in this queue or one below it, or after a re-put from there.",
        names.queue,
        lambda queue, _: in_subtree(queue) | in_subtree(queue, "job__queue"),
        is_of_failure=True,
    ),
    "celery_id": Filter(
        "Made from a Celery message with this task id.",
        values.text,
        lambda given, _: Q(id__in=TaskMessage.objects.filter(celery_id=given).values("job")),
        False,
    ),
    "celery_parent": Filter(
        "Sent by the Celery task with this id.",
        values.text,
        lambda given, _: Q(id__in=TaskMessage.objects.filter(parent_id__gt="", parent_id=given).values("job")),
        False,
    ),
    "ended_since": Filter("Ended at or after this time.", moment, lambda at, _: Q(ended_at__gte=at), False),
    "since": Filter("Submitted at or after this time.", moment, _since, False),
    "until": Filter("Submitted before this time.", moment, _until, False),
}
_MOST_VALUES = 50


def filter_jobs(jobs: QuerySet[Job], query: QueryDict, now: datetime, ignored: Collection[str] = ()) -> QuerySet[Job]:
    """Different filters must all hold; several values of one are alternatives."""
    errors = FieldErrors()
    errors.only(query, [*FILTERS, *ignored])
    explainer, of_failure = Explainer(now), Q()
    for name, spec in FILTERS.items():
        given = _values(query.getlist(name), spec.takes_commas)
        if len(given) > _MOST_VALUES:
            errors.add(name, f"{len(given):,} values are too many. Give {_MOST_VALUES} or fewer.")
        elif given:
            with errors.at(name):
                condition = reduce(or_, [spec.condition(spec.read(text), explainer) for text in given])
                if spec.is_of_failure:
                    of_failure &= condition
                else:
                    jobs = jobs.filter(condition)
    errors.raise_any()
    if of_failure:
        jobs = jobs.filter(id__in=Attempt.objects.filter(of_failure, is_fatal=True).values("job"))
    return jobs


def _values(texts: Iterable[str], takes_commas: bool) -> list[str]:
    parts = [part.strip() for text in texts for part in (text.split(",") if takes_commas else [text])]
    return list(dict.fromkeys(filter(None, parts)))
