"""Checks a stored job against the latest version of its app, as its submission was checked against an earlier one."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from apps.accounts.permissions import EVERYTHING, Access
from apps.catalog.models import Definition
from apps.catalog.permissions import apps_within
from apps.jobs.models import Attempt, ItemPage, Job, State
from apps.jobs.queries.resubmission import has_own_key
from apps.jobs.services import concurrency
from apps.jobs.transitions import versions
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.jobs.transitions.versions import Move
from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.key_template import parameters_in
from controlplane.core.commands.parameters import MAX_BYTES
from controlplane.core.commands.template import read_items, read_shared_params, read_task_params
from controlplane.core.parsing.errors import Conflict, FieldError, FieldErrors, Invalid
from controlplane.core.parsing.values import same
from controlplane.core.scheduling.fleet import PROJECT_LABELS
from controlplane.core.scheduling.needs import merge_requires
from controlplane.core.scheduling.overrides import Overrides, overrides_in, pinned_names

_TASKS_AT_ONCE = 500
_DRIVER = "driver."


def move_to_latest(changes: UnitOfWork, job: Job, by: str, access: Access = EVERYTHING) -> bool:
    """Move a locked job to its app's latest version. Returns False if it was there already.

    Raises `Invalid` if its params or items no longer fit, and `Conflict` if it is running. Nothing has changed then.
    """
    if planned := MovePlanner([job], access).plan(job):
        versions.move(changes, [planned], by)
    return planned is not None


def require_unfinished(job: Job) -> None:
    if job.is_finished:
        advice = " Retry it with the latest version instead." * job.can_be_retried
        raise Conflict(f"Job {job.pk} has ended already: its state is {job.state}.{advice}", "finished")


class MovePlanner:
    """Works out the moves of some locked jobs, with a few queries for all."""

    def __init__(self, jobs: Collection[Job], access: Access) -> None:
        """`access` is where the actor may submit. A job keeps its version of any other team's app."""
        drivers = [job for job in jobs if job.driver_definition_id]
        used = Definition.objects.in_bulk(
            {*(job.definition_id for job in jobs), *(job.driver_definition_id for job in drivers)}
        )
        apps = apps_within(Access(access.queues)).filter(name__in={each.app_name for each in used.values()})
        self._latest = {app.name: app.definition for app in apps.select_related("definition")}
        live = Attempt.objects.filter(job__in=[job for job in jobs if not job.is_finished], ended_at=None, stop="")
        self._running = set(live.values_list("job", flat=True))
        for job in jobs:
            job.definition = used[job.definition_id]
        for job in drivers:
            job.driver_definition = used[job.driver_definition_id]

    def plan(self, job: Job) -> Move | None:
        """None if it uses the latest already."""
        own = self._newer(job.definition)
        of_driver = self._newer(job.driver_definition) if job.will_run_driver else None
        if not (own or of_driver):
            return None
        if job.pk in self._running:
            raise Conflict(
                f"Job {job.pk} is running, so it keeps its version. Cancel it, and retry it with the latest.", "running"
            )
        move, errors = Move(job, columns={"pinned": job.pinned}), FieldErrors()
        for latest, plan_part in ((own, _plan_own), (of_driver, _plan_driver)):
            try:
                if latest:
                    plan_part(move, latest)
            except Invalid as invalid:
                about = f"Job {job.pk} does not fit {latest}."
                errors.found += [replace(error, message=f"{error.message} {about}") for error in invalid.errors]
        errors.raise_any()
        return move

    def _newer(self, used: Definition | None) -> Definition | None:
        latest = self._latest.get(used.app_name) if used else None
        return latest if latest != used else None


def _plan_own(move: Move, latest: Definition) -> None:
    job, old, new = move.job, move.job.definition.parsed, latest.parsed
    pinned = [*(job.pinned or ()), *[f"labels.{PROJECT_LABELS['celery']}"] * bool(job.message_size)]
    given = overrides_in(old, Overrides(job.params, job.requires), pinned)
    if job.message_size:
        if new.celery_task != old.celery_task:
            raise Invalid(FieldError("latest", f"Its Celery message calls {old.task}, which the app no longer runs."))
    elif not _checks_alike(old, new):
        move.columns["params"] = params = _read_params(move, new, given.params, _most_bytes(old, new))
        given = given._replace(params={name: params[name] for name in given.params})
    _plan_key(move, new)
    move.steps.append((job.definition, latest))
    move.columns |= {"definition": latest, "version": latest.number}
    move.columns["requires"] = merge_requires(new.requires, given.requires)
    move.columns["pinned"] = [name for name in pinned if name.startswith(_DRIVER)] + pinned_names(new, given) or None


def _plan_key(move: Move, new: AppSpec) -> None:
    """A key that came from the app follows it."""
    job = move.job
    if (new.concurrency == job.definition.parsed.concurrency and "params" not in move.columns) or has_own_key(job):
        return
    if job.message_size:
        wanted, _ = concurrency.of_message(new, bytes(job.message.envelope).decode() if parameters_in(new) else "")
    else:
        first_item = job.tasks.filter(index=0).values_list("own_params", flat=True) if job.has_items else ()
        params = move.columns.get("params", job.params)
        wanted = concurrency.of_submission(new, params, first_item, f"{job.kind}.items")
    if wanted != job.concurrency:
        if job.holds_key and job.attempts.filter(ended_at=None).exists():
            raise Conflict(f"Job {job.pk} would change its concurrency key. Try again once it has stopped.", "stopping")
        move.has_new_key, move.concurrency = True, wanted


def _plan_driver(move: Move, latest: Definition) -> None:
    job, new, errors = move.job, latest.parsed, FieldErrors()
    assert job.driver
    assert job.driver_definition
    old, stored = job.driver_definition.parsed, Overrides(job.driver["params"], job.driver["requires"])
    given = overrides_in(old, stored, job.pinned or (), _DRIVER)
    with errors.at("driver.params"):
        params = read_task_params(new, given.params, _most_bytes(old, new))
    errors.raise_any()
    given = given._replace(params={name: params[name] for name in given.params})
    others = [name for name in move.columns["pinned"] or () if not name.startswith(_DRIVER)]
    move.steps.append((job.driver_definition, latest))
    move.columns |= {"driver_definition": latest, "pinned": others + pinned_names(new, given, _DRIVER) or None}
    move.columns["driver"] = job.driver | {"params": params, "requires": merge_requires(new.requires, given.requires)}


def _checks_alike(old: AppSpec, new: AppSpec) -> bool:
    return same(old.parameters, new.parameters) and (old.command, old.runs) == (new.command, new.runs)


def _most_bytes(old: AppSpec, new: AppSpec) -> int:
    """What is stored has passed its own limit. But a function may hold more than a program can be started with."""
    return MAX_BYTES if old.runs and not new.runs else sys.maxsize


def _read_params(move: Move, spec: AppSpec, given: dict[str, Any], most: int) -> dict[str, Any]:
    job, errors = move.job, FieldErrors()
    with errors.at("params"):
        params = (read_shared_params if job.has_items or not job.size else read_task_params)(spec, given, most)
    errors.raise_any()
    if job.has_items:
        _read_items(move, spec, params, most)
    return params


def _read_items(move: Move, spec: AppSpec, shared: dict[str, Any], most: int) -> None:
    """Only those of the tasks that have yet to succeed."""
    job = move.job

    def read(items: dict[int, Any]) -> list[dict[str, Any]]:
        try:
            return read_items(spec, shared, list(items.values()), most)
        except Invalid as invalid:
            indexes, errors = list(items), FieldErrors()
            for error in invalid.errors:
                position, dot, name = error.field.partition(".")
                errors.add(f"{job.kind}.items.{indexes[int(position)]}{dot}{name}", error.message, error.code)
            raise Invalid(*errors.found) from None

    made = job.tasks.without_driver().only("job", "index", "own_params").order_by("index")
    rows: Iterator[Any] = (made if job.behaviour.runs_together else made.exclude(state=State.SUCCEEDED)).iterator()
    while tasks := list(islice(rows, _TASKS_AT_ONCE)):
        for task, item in zip(tasks, read({task.index: task.own_params for task in tasks}), strict=True):
            if not same(item, task.own_params):
                task.own_params = item
                move.tasks.append(task)
    for page in ItemPage.objects.filter(job=job, end__gt=job.made).order_by("end").iterator(20):
        made_already = page.items[: max(0, job.made - page.start)]
        items = made_already + read(dict(islice(enumerate(page.items, page.start), len(made_already), None)))
        if not same(items, page.items):
            page.items = items
            move.pages.append(page)
