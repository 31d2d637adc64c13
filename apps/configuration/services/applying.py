"""Making what is stored agree with a document, through the services that the other routes use."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db import transaction
from django.http import Http404
from django.utils import timezone

from apps.accounts.models import Role, Team
from apps.accounts.permissions import Actor
from apps.accounts.queries import team_warnings, visible_teams
from apps.catalog import services as catalog
from apps.catalog.models import App
from apps.catalog.permissions import visible_apps
from apps.configuration.serializers import ConfigurationInput
from apps.configuration.services import app_uses, policies, teams
from apps.configuration.services.exporting import APP_DEFAULTS, QUEUE_DEFAULTS, export
from apps.configuration.services.preview import QUICK, rehearsal
from apps.queues import services as queues
from apps.queues.queries import visible_queues
from apps.schedules.models import Schedule
from apps.schedules.queries import visible_schedules, with_workflows
from apps.schedules.services import editing as schedules
from apps.workflows.models import Workflow
from apps.workflows.queries.runs import archived_apps, visible_workflows, warnings_of
from apps.workflows.services import editing as workflows
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue, FieldError, FieldErrors, Invalid
from controlplane.core.parsing.units import format_count
from controlplane.core.policy.resolution import GLOBAL

Row = TypeVar("Row")
_UNCHANGED = object()  # it keeps its place in the list, by which errors name the others


@dataclass(frozen=True, slots=True)
class ApplyResult:
    changes: list[dict[str, Any]]
    schedules: list[Schedule]
    warnings: list[str]


@transaction.atomic
def apply(actor: Actor, data: object, dry_run: bool = False, comment: str = "") -> ApplyResult:
    """An entry that is listed is set whole. One that is not is left alone."""
    actor.require_anywhere(Role.OPERATOR, "apply a configuration")
    actor.require(Role.MEMBER, "apply a configuration")
    errors, before = FieldErrors(), export(actor)
    document = ConfigurationInput.read(data, errors)
    if not actor.has(Role.OPERATOR):
        document = _without_unchanged(document, before)
    _lock_queues(actor, document.get("queues", ()))
    _apply_list(actor, errors, "queues", document, names.queue, _apply_queue)
    groups = _apply_list(actor, errors, "teams", document, names.team, _apply_team)
    apps = _apply_list(actor, errors, "apps", document, names.app, _apply_app)
    warnings = _apply_policies(actor, errors, document.get("policies", {}), comment)
    flows = _apply_list(actor, errors, "workflows", document, names.workflow, _apply_workflow)
    listed = _apply_list(actor, errors, "schedules", document, names.schedule, _apply_schedule)
    errors.raise_any()
    warnings += [f"team:{team}: {warning}" for team in groups for warning in team_warnings(team)]
    warnings += [f"app:{app}: {warning}" for app in apps for warning in app.warnings]
    archived = archived_apps()
    warnings += [f"workflow:{flow}: {warning}" for flow in flows for warning in warnings_of(flow, archived)]
    # The params of a schedule that is not listed may no longer fit.
    others = with_workflows(Schedule.objects.filter(workflow__in=flows).exclude(name__in=[*map(str, listed)]))
    warnings += [f"schedule:{schedule}: {warning}" for schedule in [*listed, *others] for warning in schedule.warnings]
    changes = list(_differences(before, export(actor)))
    warnings += app_uses.misfits(actor, [each["name"] for each in changes if each["section"] == "apps"])
    transaction.set_rollback(dry_run)
    return ApplyResult(changes, listed, warnings)


def _without_unchanged(document: Mapping[str, Any], exported: Mapping[str, Any]) -> dict[str, Any]:
    """A team's export also holds what they may only read, such as apps. They can apply it while that stays as it is."""
    found = dict(document)
    for section in document.keys() & exported.keys():
        given, stored = document[section], exported[section]
        if section == "policies":
            found[section] = {name: own for name, own in given.items() if not _is_alike(own, stored.get(name, {}))}
        else:
            by_name = {entry["name"]: entry for entry in stored}
            found[section] = [
                _UNCHANGED if isinstance(own, dict) and _is_alike(own, by_name.get(str(own.get("name")))) else own
                for own in given
            ]
    return found


def _is_alike(given: object, stored: object) -> bool:
    """`mulligan apply` sends most scalars as text."""
    if isinstance(given, dict) and isinstance(stored, dict):
        return given.keys() == stored.keys() and all(_is_alike(given[name], stored[name]) for name in given)
    if isinstance(given, list) and isinstance(stored, list):
        return len(given) == len(stored) and all(map(_is_alike, given, stored))
    return values.same(given, stored) or (isinstance(stored, bool | float) and given == json.dumps(stored))


def _lock_queues(actor: Actor, entries: Iterable[object]) -> None:
    """In the order of their names, as a submission does. The order of the file could deadlock with one."""
    listed = []
    for entry in entries:
        with suppress(BadValue):  # it is reported when the entry is applied
            listed.append(names.queue(values.mapping(entry).get("name")))
    list(visible_queues(actor, Role.OPERATOR).filter(name__in=listed).order_by("name").select_for_update())


def _apply_list(
    actor: Actor,
    errors: FieldErrors,
    section: str,
    document: Mapping[str, Any],
    read_name: Callable[[object], str],
    apply_entry: Callable[[Actor, str, dict[str, Any]], Row],
) -> list[Row]:
    seen, rows = set(), []
    for position, entry in enumerate(document.get(section, ())):
        if entry is _UNCHANGED:
            continue
        with errors.at(f"{section}.{position}"), transaction.atomic():
            if "name" not in values.mapping(entry):
                raise Invalid(FieldError("name", "This field is required.", "required"))
            if (name := read_name(entry["name"])) in seen:
                raise BadValue(f"{name} is listed twice. Keep one.")
            seen.add(name)
            rows.append(apply_entry(actor, name, entry))
    return rows


def _apply_queue(actor: Actor, name: str, entry: dict[str, Any]) -> object:
    if not visible_queues(actor).filter(name=name).exists():
        return queues.create_queue(actor, entry)
    # Not the state: a routine apply must not undo a pause that someone made in an emergency.
    return queues.change_queue(actor, name, {f: v for f, v in QUEUE_DEFAULTS.items() if f != "state"} | entry)


def _apply_team(actor: Actor, name: str, entry: dict[str, Any]) -> Team:
    if not visible_teams(actor).filter(name=name).exists():
        return teams.create_team(actor, entry)
    return teams.change_team(actor, name, teams.DEFAULTS | entry)


def _apply_app(actor: Actor, name: str, entry: dict[str, Any]) -> App:
    entry = {field: value for field, value in entry.items() if field != "warnings"}  # it may be what GET gave
    if not (app := visible_apps(actor).filter(name=name).first()):
        return catalog.register_app(actor, entry)
    return catalog.change_app(actor, name, APP_DEFAULTS | {"rate_limit": app.declared_rate_limit or None} | entry)


def _apply_workflow(actor: Actor, name: str, entry: dict[str, Any]) -> Workflow:
    _require(entry, "steps")
    if not visible_workflows(actor).filter(name=name).exists():
        return workflows.create_workflow(actor, entry)
    return workflows.change_workflow(actor, name, workflows.DEFAULTS | entry)


def _apply_schedule(actor: Actor, name: str, entry: dict[str, Any]) -> Schedule:
    if not visible_schedules(actor).filter(name=name).exists():
        return schedules.create_schedule(actor, entry)
    _require(entry, "cron", "workflow" if "workflow" in entry else "job")
    return schedules.change_schedule(
        actor, name, {f: v for f, v in schedules.DEFAULTS.items() if f != "enabled"} | entry
    )


def _require(entry: Mapping[str, Any], *fields: str) -> None:
    if missing := [FieldError(field, "This field is required.", "required") for field in fields if field not in entry]:
        raise Invalid(*missing)


def _apply_policies(actor: Actor, errors: FieldErrors, wanted: Mapping[str, Any], comment: str) -> list[str]:
    """Inner scopes go first, before a new lock above can refuse them, and again last if an old one did."""
    inward = sorted(wanted, key=lambda scope: (scope != GLOBAL, scope.startswith("app:"), scope.count(".")))
    warnings, refused = [], set(inward)
    for order, found in ((inward[::-1], FieldErrors()), (inward, errors)):
        for scope in filter(refused.__contains__, order):
            with found.at(f"policies.{scope}"), transaction.atomic():
                warnings += _apply_policy(actor, scope, values.mapping(wanted[scope] or {}), comment)
                refused.remove(scope)
    for scope in set(inward) - refused:
        warnings += [f"{scope}: {warning}" for warning in policies.read(actor, scope).warnings]
    return sorted(warnings)


def _apply_policy(actor: Actor, scope: str, entry: dict[str, Any], comment: str) -> list[str]:
    if scope.startswith("job:"):
        raise BadValue("A job's policy is no configuration. Use global, queue:NAME or app:NAME.")
    errors = FieldErrors()
    errors.only(entry, ("values", "locked"))
    errors.raise_any()
    try:
        before = policies.read(actor, scope)
    except Http404 as error:
        raise BadValue(str(error)) from None
    given = entry.get("values") or {}
    unset = [key for key in before.own.values if not isinstance(given, dict) or key not in given]
    change = {"values": given, "unset": unset, "locked": entry.get("locked") or [], "comment": comment}
    harm = rehearsal(before, policies.change(actor, scope, change), timezone.now(), QUICK)
    failing = f"{format_count(harm.jobs_failing, 'job')} and {format_count(harm.tasks_failing, 'waiting task')}"
    return [f"{scope}: This fails {failing} at once."] if harm.jobs_failing or harm.tasks_failing else []


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for section in after:
        old, new = (
            side[section] if section == "policies" else {entry["name"]: entry for entry in side.get(section, ())}
            for side in (before, after)
        )
        for name in new | old:
            if not values.same(old.get(name), new.get(name)):
                yield {"section": section, "name": name, "before": old.get(name), "after": new.get(name)}
