import logging
from collections.abc import Mapping
from typing import Any

import msgspec
from django.db import IntegrityError, transaction

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.catalog.models import App, Definition
from apps.catalog.serializers import AppInput, check_what_runs
from apps.common.inputs import without
from apps.common.lookups import find
from apps.common.wake import wake_scheduler
from apps.policies.models import Policy
from apps.queues.queries import QueueNames
from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.template import check_command
from controlplane.core.parsing.celery_rates import celery_rate
from controlplane.core.parsing.errors import BadValue, Conflict, FieldErrors
from controlplane.core.parsing.values import same

logger = logging.getLogger(__name__)

# The app under which `mulligan run` files its commands. Each of its jobs has a definition of its own.
AD_HOC = "adhoc"


def _read(data: object, base: dict[str, Any], name: str = "") -> dict[str, Any]:
    """`base` with the given fields laid over it, checked as a whole."""
    errors = FieldErrors()
    given = AppInput.read(without(data, "created_at", "updated_at"), errors, partial=bool(name))
    fields = base | _of_other_kind(given) | given
    check_what_runs(fields, errors)
    if name and fields.get("name", name) != name:
        errors.add("name", "An app cannot be renamed. Register a new one.")
    elif fields.get("name", name) == AD_HOC or name == AD_HOC:
        errors.add("name", f"{AD_HOC} is kept for the commands of `mulligan run`.")
    if not any(error.field.startswith("parameters") for error in errors.found):
        with errors.at("command"):
            check_command(fields["command"], fields["parameters"])
    if "MULLIGAN_TOKEN" in fields["env"]:
        errors.add(
            "env.MULLIGAN_TOKEN",
            "Every viewer can read env. Put the name in pass_env, and start workers with --pass-env MULLIGAN_TOKEN.",
        )
    if not fields.get("archived"):
        with errors.at("queue"):
            QueueNames().check(fields["queue"])
    errors.raise_any()
    return fields


def _of_other_kind(given: dict[str, Any]) -> dict[str, Any]:
    """To give a command drops the function that the app had, and the reverse."""
    if given.get("function"):
        return {"command": []}
    return {"function": None, "python": None} if given.get("command") else {}


def _define(actor: Actor, spec: AppSpec) -> Definition:
    return Definition.objects.create(spec=spec.as_dict(), author=actor.name)


def register_app(actor: Actor, data: object) -> App:
    actor.require_role(Role.ADMIN, "register an app")
    fields = _read(data, AppSpec().as_dict())
    actor.require(Role.ADMIN, "register this app", fields["name"])
    try:
        with transaction.atomic():
            Policy.ensure(f"app:{fields['name']}")
            audit.record(actor, "app.register", f"app:{fields['name']}")
            return App.objects.create(
                name=fields["name"],
                definition=_define(actor, msgspec.convert(fields, AppSpec)),
                archived=fields.get("archived", False),
                rate_limit=fields.get("rate_limit"),
            )
    except IntegrityError:
        raise Conflict(f"App {fields['name']} exists already. Change it with PATCH.", "exists") from None


@transaction.atomic
def change_app(actor: Actor, name: str, data: object) -> App:
    actor.require(Role.ADMIN, "change an app", name)
    app = find(App.objects.select_for_update(), name=name)
    stored = app.definition.parsed.as_dict()
    fields = _read(data, stored | {"archived": app.archived, "rate_limit": app.rate_limit}, name)
    changed = [field for field in stored if not same(fields[field], stored[field])]
    if changed:
        app.definition = _define(actor, msgspec.convert(fields, AppSpec))
    if app.rate_limit != fields["rate_limit"]:
        changed.append(f"rate_limit from {app.rate_limit or 'none'} to {fields['rate_limit'] or 'none'}")
        wake_scheduler()
    if changed := changed + ["archived"] * (app.archived != fields["archived"]):
        audit.record(actor, "app.change", f"app:{name}", ", ".join(changed))  # names only: env may hold secrets
    app.archived, app.rate_limit = fields["archived"], fields["rate_limit"]
    app.save()
    return app


def follow_declared_rates(declared: Mapping[str, str | None]) -> None:
    """Takes Celery's rate limits by app. Only a value that has changed in the code replaces an operator's."""
    for app in App.objects.filter(name__in=declared).order_by("name"):
        try:
            rate = str(celery_rate(declared[app.name]) or "")
        except BadValue as error:
            logger.warning("The rate limit of %s stays as it was. %s", app.name, error)
            continue
        if rate == app.declared_rate_limit:
            continue
        fields: dict[str, str | None] = {"declared_rate_limit": rate}
        is_operators = app.declared_rate_limit is None and app.rate_limit  # set before any worker declared it
        if not is_operators and app.rate_limit != (rate or None):
            fields["rate_limit"] = rate or None
            change = f"rate_limit from {app.rate_limit or 'none'} to {rate or 'none'}, as its code declares"
            audit.record(None, "app.change", f"app:{app.name}", change)
        App.objects.filter(name=app.name).update(**fields)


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
    definition = _define(actor, spec)
    # Archived, so that nobody can submit to it by name.
    App.objects.bulk_create([App(name=AD_HOC, definition=definition, archived=True)], ignore_conflicts=True)
    Policy.ensure(f"app:{AD_HOC}")
    return App(name=AD_HOC, definition=definition)
