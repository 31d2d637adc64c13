"""Builds the message that tells a worker to run an attempt: its command or function, environment and limits."""

import json
from collections.abc import Mapping, Sequence

import msgspec
from django.db.models import Max

from apps.catalog.models import App, Definition
from apps.catalog.services import AD_HOC
from apps.jobs.models import Attempt, Job
from apps.jobs.sql import messages, rows
from apps.jobs.sql.statements import fetch
from apps.jobs.transitions.start import stop_withholding
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.scheduler.django_envelopes import django_envelopes
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.commands import placeholders
from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.parameters import as_json, as_text, for_placeholders
from controlplane.core.commands.template import render
from controlplane.core.commands.thread_limits import thread_limits
from controlplane.wire.messages import Assignment, AttemptLimits, FunctionCall, Membership


def assignments_for(attempts: Sequence[Attempt]) -> list[Assignment]:
    """Each attempt must have its task loaded, and that its job."""
    ids = [a.task.job.driver_definition_id if a.task.is_driver else a.task.job.definition_id for a in attempts]
    wanted = {*ids, *(attempt.task.job.definition_id for attempt in attempts)}
    specs: dict[int | None, AppSpec] = {row.pk: row.parsed for row in rows.by_id(Definition, wanted)}
    versions = _versions({a.task.app for a, own in zip(attempts, ids, strict=True) if specs[own].runs})
    envelopes = messages.latest_envelopes([a.job_id for a in attempts if a.task.job.message_size])
    by_attempt = django_envelopes([a for a, own in zip(attempts, ids, strict=True) if specs[own].django_task])
    by_attempt |= _retry_envelopes([a for a, own in zip(attempts, ids, strict=True) if specs[own].celery_task])
    return [
        _assignment(
            attempt,
            specs[own],
            specs[attempt.task.job.definition_id],
            versions,
            by_attempt.get(attempt.pk) or envelopes.get(attempt.job_id, ""),
        )
        for attempt, own in zip(attempts, ids, strict=True)
    ]


def _retry_envelopes(attempts: Sequence[Attempt]) -> dict[int, str]:
    """For Celery tasks that came from no broker: what their latest `self.retry()` made, with its count."""
    later = {(a.task_id, a.round): a for a in attempts if a.number > 1 and not a.task.job.message_size}
    if not later:
        return {}
    earlier = Attempt.objects.filter(task__in=[task for task, _ in later]).exclude(retry_envelope="")
    latest = earlier.values("task").annotate(last=Max("id")).values("last")
    found = Attempt.objects.filter(id__in=latest).values_list("task", "round", "retry_envelope")
    return {later[task, round_].pk: envelope for task, round_, envelope in found if (task, round_) in later}


def _versions(apps: set[str]) -> dict[str, int]:
    """The id of the definition that gave each app its present spec. A worker renews its processes when that rises."""
    if not apps:
        return {}
    marks = ", ".join(["%s"] * len(apps))
    version = "COALESCE(process_version, definition_id)"
    return dict(fetch(f"SELECT name, {version} FROM {App._meta.db_table} WHERE name IN ({marks})", [*apps]))


def send(current: SchedulerPass, attempts: Sequence[Attempt]) -> None:
    """Send attempts that were assigned in an earlier pass, and were lost on the way or withheld until now."""

    def rebuild(changes: UnitOfWork, batch: Sequence[Attempt]) -> list[Assignment]:
        tasks = {task.pk: task for task in changes.tasks_by_id([attempt.task_id for attempt in batch])}
        for attempt in batch:
            attempt.task = tasks[attempt.task_id]
        stop_withholding([attempt for attempt in batch if attempt.withheld])
        return assignments_for(batch)

    for batch, assignments in current.change_jobs(attempts, lambda attempt: attempt.job_id, rebuild):
        for attempt, assignment in zip(batch, assignments, strict=True):
            current.publisher.orders_for(attempt.worker, attempt.incarnation).assignments.append(assignment)


def _assignment(
    attempt: Attempt, spec: AppSpec, job_spec: AppSpec, versions: Mapping[str, int], envelope: str
) -> Assignment:
    job, params = attempt.task.job, attempt.task.params
    built_in = {"index": attempt.task_index, "size": job.size, "attempt": attempt.number, "job_id": job.pk}
    env = {
        "MULLIGAN_JOB_ID": str(job.pk),
        "MULLIGAN_TASK_INDEX": str(attempt.task_index),
        "MULLIGAN_ATTEMPT": str(attempt.number),
        "MULLIGAN_WORKER": attempt.worker,
        "MULLIGAN_QUEUE": attempt.queue,
        "MULLIGAN_SIZE": str(built_in["size"]),
    }
    if job.scheduled_at:
        env["MULLIGAN_SCHEDULED_AT"] = f"{job.scheduled_at:%Y-%m-%dT%H:%M:%SZ}"
    if attempt.task.is_driver and job.behaviour.makes_tasks_lazily:
        env["MULLIGAN_ARRAY_PARAMETERS"] = _array_parameters(job, job_spec)
    group, of_group = None, {}
    if job.behaviour.runs_together:
        state = job.group_state
        group = Membership(state.rendezvous, attempt.task_index, job.size, bool(job.driver))
        env["MULLIGAN_GENERATION"] = str(state.generation)
        of_group = {"WORLD_SIZE": str(job.size), "MASTER_ADDR": state.master_addr}
        of_group["MASTER_PORT"] = str(state.master_port)
        of_group |= {} if attempt.task.is_driver else {"RANK": str(attempt.task_index)}
    declared = for_placeholders(spec.parameters, params)
    filling = built_in | declared
    terms, call = msgspec.convert(attempt.terms, AttemptLimits), None
    of_process = placeholders.env_of(spec, filling) | of_group
    of_process |= thread_limits(attempt.cpus, [*spec.env, *spec.pass_env])
    if spec.runs:
        app = attempt.task.app
        version = versions[app]
        if app == AD_HOC:  # `run` imports the code afresh, since its user is still editing it
            version, terms = job.definition_id, msgspec.structs.replace(terms, idle_timeout=0)
        call = FunctionCall(app, version, spec.function or spec.task, spec.python, as_json(params), env, envelope)
    else:
        of_process |= env | {f"MULLIGAN_PARAM_{name.upper()}": as_text(value) for name, value in declared.items()}
    return Assignment(
        number=attempt.assignment,
        argv=render(spec.command, filling),
        function=call,
        terms=terms,
        env=of_process,
        pass_env=spec.pass_env,
        cwd=spec.cwd if job.app_id == AD_HOC else placeholders.cwd_of(spec, filling),  # `run` sends a real folder
        gpus=attempt.gpus,
        memory=attempt.memory,
        ready=placeholders.ready_of(spec, filling),
        group=group,
        is_ahead=attempt.is_ahead,
        mounts=spec.mounts,
    )


def _array_parameters(job: Job, spec: AppSpec) -> str:
    """For `mulligan task add`, which cannot ask the API."""
    if spec.takes_any_params:
        return "null"
    return json.dumps(
        {
            name: {"type": parameter["type"], "required": "default" not in parameter and name not in job.params}
            for name, parameter in spec.parameters.items()
        }
    )
