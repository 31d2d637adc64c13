import logging
from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import Any

import msgspec
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.catalog.models import AD_HOC as AD_HOC
from apps.catalog.models import App, Definition
from apps.catalog.permissions import may_see, owning_queue, require_use
from apps.catalog.queries import find_version
from apps.catalog.serializers import AppInput, DjangoTaskInput, check_what_runs
from apps.common.inputs import without
from apps.common.lookups import find
from apps.common.wake import wake_scheduler
from apps.policies.models import Policy
from apps.queues.queries import QueueNames
from apps.queues.services import ensure_project_queues
from controlplane.core.commands.app_spec import KINDS, TASK_PARAMETERS, AppSpec
from controlplane.core.commands.key_template import check_template
from controlplane.core.commands.template import check_command
from controlplane.core.parsing import names
from controlplane.core.parsing.celery_rates import celery_rate
from controlplane.core.parsing.errors import BadValue, Conflict, FieldErrors
from controlplane.core.parsing.values import same, storable

logger = logging.getLogger(__name__)


def _read(actor: Actor, data: object, base: dict[str, Any], name: str = "") -> dict[str, Any]:
    """`base` with the given fields laid over it, checked as a whole."""
    errors = FieldErrors()
    given = AppInput.read(without(data, "created_at", "updated_at", "version"), errors, partial=bool(name))
    fields = base | _of_other_kind(base, given) | given
    check_what_runs(fields, errors)
    if _is_task(fields):
        fields["parameters"] = TASK_PARAMETERS
    if name and fields.get("name", name) != name:
        errors.add("name", "An app cannot be renamed. Register a new one.")
    elif fields.get("name", name) == AD_HOC or name == AD_HOC:
        errors.add("name", f"{AD_HOC} is kept for the commands of `mulligan run`.")
    if not any(error.field.startswith("parameters") for error in errors.found):
        with errors.at("command"):
            check_command(fields["command"], fields["parameters"])
        with errors.at("concurrency.key"):
            if fields["concurrency"]:
                takes_any = fields["function"] and not fields["parameters"]
                check_template(
                    fields["concurrency"]["key"], None if takes_any else fields["parameters"], _is_task(fields)
                )
    if "MULLIGAN_TOKEN" in fields["env"]:
        errors.add(
            "env.MULLIGAN_TOKEN",
            "Every viewer can read env. Put the name in pass_env, and start workers with --pass-env MULLIGAN_TOKEN.",
        )
    if not fields.get("archived"):
        with errors.at("queue"):
            QueueNames(actor).check(fields["queue"])
    errors.raise_any()
    return fields


def _of_other_kind(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """To give one kind drops the kind that the app had, and what only that kind has."""
    if not (kind := next(filter(given.get, KINDS), None)) or base[kind]:
        return {}
    dropped: dict[str, Any] = dict.fromkeys([*KINDS, "python"]) | {"command": []}
    if kind.endswith("_task"):
        return dropped | {"parameters": {}, "cwd": None, "mounts": []}
    return dropped | ({"parameters": {}} if _is_task(base) else {})


def _is_task(fields: dict[str, Any]) -> bool:
    return bool(fields["celery_task"] or fields["django_task"])


def _definition(by: str, spec: AppSpec, **fields: Any) -> Definition:
    return Definition(spec=spec.as_dict(), digest=spec.digest, author=by[:150], **fields)


def _save_version(app: App, by: str, spec: AppSpec, restored_from: int | None = None) -> None:
    """Make this spec, and the app's rate limit, the next version of a locked app."""
    last = app.definition
    is_same_spec = same(spec.as_dict(), last.parsed.as_dict())
    app.process_version = (app.process_version or last.pk) if is_same_spec else None
    own = {"number": (last.number or 0) + 1, "rate_limit": app.rate_limit, "restored_from": restored_from}
    app.definition = _definition(by, spec, app_name=app.name, **own)
    app.definition.save()


def _state_of(app: App) -> dict[str, Any]:
    own = audit.fields_of(app, "archived", "rate_limit")
    return app.definition.parsed.as_dict() | own | {"version": app.definition.number}


def register_app(actor: Actor, data: object) -> App:
    actor.require_role(Role.ADMIN, "register an app")
    fields = _read(actor, data, AppSpec().as_dict())
    actor.require(Role.ADMIN, "register this app", fields["name"])
    try:
        with transaction.atomic():
            Policy.ensure(f"app:{fields['name']}")
            name, rate_limit, spec = fields["name"], fields.get("rate_limit"), msgspec.convert(fields, AppSpec)
            first = _definition(actor.name, spec, app_name=name, number=1, rate_limit=rate_limit)
            first.save()
            app = App.objects.create(
                name=name, definition=first, archived=fields.get("archived", False), rate_limit=rate_limit
            )
            audit.record(actor, "app.register", f"app:{name}", after=_state_of(app), queue=owning_queue(app))
            return app
    except IntegrityError:
        raise Conflict(
            f"App {fields['name']} exists already. Choose another name, or change that one.", "exists"
        ) from None


@transaction.atomic
def change_app(actor: Actor, name: str, data: object, restored_from: int | None = None) -> App:
    actor.require(Role.ADMIN, "change an app", name)
    app = find(App.objects.select_for_update(), name=name)
    stored, before, first_queue = app.definition.parsed.as_dict(), _state_of(app), owning_queue(app)
    fields = _read(actor, data, stored | {"archived": app.archived, "rate_limit": app.rate_limit}, name)
    changed = [field for field in stored if not same(fields[field], stored[field])]
    if app.rate_limit != fields["rate_limit"]:
        changed.append(f"rate_limit from {app.rate_limit or 'none'} to {fields['rate_limit'] or 'none'}")
        app.rate_limit = fields["rate_limit"]
        wake_scheduler()
    if changed:
        _save_version(app, actor.name, msgspec.convert(fields, AppSpec), restored_from)
    changed += ["archived"] * (app.archived != fields["archived"])
    app.archived = fields["archived"]
    app.save()
    if details := ", ".join(changed):  # names only: env may hold secrets
        action, details = ("restore", f"version {restored_from}: {details}") if restored_from else ("change", details)
        queues = (first_queue, owning_queue(app))
        audit.record(actor, f"app.{action}", f"app:{name}", details, before=before, after=_state_of(app), queue=queues)
    return app


def restore_version(actor: Actor, name: str, number: int) -> App:
    """Make a new version that is like an earlier one, unless the present one is."""
    actor.require(Role.ADMIN, "restore a version of an app", name)
    return change_app(actor, name, find_version(name, number).fields, restored_from=number)


def follow_declared_rates(by: str, declared: Mapping[str, str | None]) -> None:
    """Takes Celery's rate limits by app. Only a value that has changed in the code replaces an operator's."""
    for app in App.objects.filter(name__in=declared).order_by("name"):
        try:
            rate = str(celery_rate(declared[app.name]) or "")
        except BadValue as error:
            logger.warning("The rate limit of %s stays as it was. %s", app.name, error)
            continue
        if rate != app.declared_rate_limit:
            _follow_rate(by, app.name, rate)


@transaction.atomic
def _follow_rate(by: str, name: str, rate: str) -> None:
    app = App.objects.select_for_update(no_key=True).get(name=name)
    is_operators = app.declared_rate_limit is None and app.rate_limit  # set before any worker declared it
    if not is_operators and app.rate_limit != (rate or None):
        change = f"rate_limit from {app.rate_limit or 'none'} to {rate or 'none'}, as its code declares"
        before, app.rate_limit = _state_of(app), rate or None
        _save_version(app, by, app.definition.parsed)
        after = _state_of(app)
        audit.record(None, "app.change", f"app:{name}", change, before=before, after=after, queue=owning_queue(app))
    app.declared_rate_limit = rate
    app.save()


def ad_hoc_app(actor: Actor, cwd: str | None, function: str | None = None, python: str | None = None) -> App:
    """An app, as the caller's job will see it, that runs a function, or else the job's `argv` exactly as given."""
    if function:
        spec = AppSpec(description="Functions from `mulligan run`.", function=function, python=python, cwd=cwd)
    else:
        spec = AppSpec(
            description="Commands from `mulligan run`.",
            command=["{{argv}}"],
            parameters={"argv": {"type": "list", "allow_dash": True}},
            cwd=cwd,
        )
    definition = _definition(actor.name, spec)
    definition.save()
    # Archived, so that nobody can submit to it by name.
    App.objects.bulk_create([App(name=AD_HOC, definition=definition, archived=True)], ignore_conflicts=True)
    Policy.ensure(f"app:{AD_HOC}")
    return App(name=AD_HOC, definition=definition)


def task_spec(runs: str, task: str, queue: str, description: str = "") -> AppSpec:
    """The first definition of the app for a project's task. `runs` is "celery" or "django"."""
    kind: dict[str, Any] = {f"{runs}_task": task}
    about = storable(description)[:2000]
    return AppSpec(description=about, parameters=TASK_PARAMETERS, queue=names.queue_for(queue), **kind)


def apps_for_tasks(by: str, specs: Mapping[str, AppSpec]) -> dict[str, App]:
    """The app for each of a project's tasks, given its `task_spec`. One that exists is left as it is, even archived.

    The others are made, with their queues. The caller checks the role; `by` is the name for the audit log.
    """
    found: dict[str, App] = {}
    tried = 1
    while missing := {task: spec for task, spec in specs.items() if task not in found}:
        options = {task: list(islice(_names_for(spec), tried + 1)) for task, spec in missing.items()}
        stored = App.objects.select_related("definition").in_bulk([name for own in options.values() for name in own])
        new: dict[str, AppSpec] = {}
        for task, spec in missing.items():
            if own := [stored[name] for name in options[task] if name in stored and _runs(stored[name], spec)]:
                found[task] = own[0]
            elif free := [name for name in options[task] if name not in stored and name not in new]:
                new[free[0]] = spec
        if new:
            _make_apps(by, new)
        else:
            tried *= 2
    return found


def _names_for(spec: AppSpec) -> Iterator[str]:
    """The task's own name, and then those to use if another app has it."""
    if (name := names.app_for(spec.task)) != AD_HOC:
        yield name
    yield names.app_for(f"{spec.task}.{spec.runs}")
    yield from (names.app_for(f"{spec.task}.{spec.runs}-{number}") for number in count(2))


def _runs(app: App, spec: AppSpec) -> bool:
    return (app.definition.parsed.runs, app.definition.parsed.task) == (spec.runs, spec.task)


@transaction.atomic
def _make_apps(by: str, specs: Mapping[str, AppSpec]) -> None:
    """Someone else may make one of these names at the same moment, and then keeps it."""
    ensure_project_queues(by, {spec.queue for spec in specs.values()})
    definitions = {name: _definition(by, specs[name], app_name=name, number=1) for name in sorted(specs)}
    Definition.objects.bulk_create(definitions.values())
    App.objects.bulk_create(
        [App(name=name, definition=own) for name, own in definitions.items()], ignore_conflicts=True
    )
    stored = dict(App.objects.filter(name__in=definitions).values_list("name", "definition"))
    too_late = {name: own.pk for name, own in definitions.items() if own.pk != stored[name]}
    Definition.objects.filter(id__in=too_late.values()).update(app_name="", number=None)
    made = {f"app:{name}": ("", specs[name].as_dict()) for name in definitions if name not in too_late}
    Policy.ensure(*made)
    audit.record_each(by, "app.register", made, "On first sight of its task.")


@transaction.atomic
def register_django_task(actor: Actor, data: object) -> dict[str, str]:
    """A submitter may, since such an app holds no code: a worker runs only what its own site declares."""
    actor.require_anywhere(Role.SUBMITTER, "register a Django task")
    fields = DjangoTaskInput.read(data)
    task, default_queue = fields["task"], fields.get("default_queue", names.DEFAULT_QUEUE)
    spec = task_spec("django", task, default_queue, fields.get("description", ""))
    queue = names.queue_for(fields.get("queue", default_queue))
    if spec.queue != names.DEFAULT_QUEUE:
        actor.require_role(Role.SUBMITTER, "register a Django task", spec.queue)
    app = apps_for_tasks(actor.name, {task: spec})[task]
    actor.require(Role.SUBMITTER, f"submit to app {app.name}", app.name, queue)  # a refusal undoes the above
    if not may_see(actor, app):
        raise PermissionDenied(f"The name {app.name} is taken by an app that you may not use. Rename the task.")
    require_use(actor, app)
    ensure_project_queues(actor.name, [queue])
    return {"app": app.name, "queue": queue}
