"""What is stored, without what is at its default, in an order that does not depend on the database."""

from collections.abc import Mapping
from typing import Any

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.accounts.queries import visible_teams
from apps.catalog import services as catalog
from apps.catalog.models import App
from apps.catalog.permissions import visible_apps
from apps.configuration.services import teams
from apps.policies.models import Policy
from apps.queues.models import Queue
from apps.queues.queries import visible_queues
from apps.schedules.models import Schedule
from apps.schedules.queries import visible_schedules
from apps.schedules.services import editing as schedules
from apps.workflows.models import Workflow
from apps.workflows.queries.runs import visible_workflows
from apps.workflows.services import editing as workflows
from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.parsing.units import write_size
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.resolution import GLOBAL
from controlplane.core.policy.value_types import Duration, Size

QUEUE_DEFAULTS = {field.name: field.get_default() for field in Queue._meta.fields if field.name != "name"}
APP_DEFAULTS = AppSpec().as_dict() | {"archived": False, "rate_limit": None}
_HOLD_PARAMETERS = ("default", "params", "items", "each")


def export(actor: Actor) -> dict[str, Any]:
    """What the actor may see of it."""
    actor.require(Role.MEMBER, "export the configuration")
    queues = sorted(visible_queues(actor), key=lambda queue: queue.name.split("."))
    apps = sorted(visible_apps(actor).exclude(name=catalog.AD_HOC).select_related("definition"), key=str)
    scopes = [GLOBAL, *(f"queue:{queue}" for queue in queues), *(f"app:{app}" for app in apps)]
    policies = Policy.objects.in_bulk(scopes, field_name="scope")
    stored_workflows = [_workflow_entry(workflow) for workflow in sorted(visible_workflows(actor), key=str)]
    listed = sorted(visible_teams(actor), key=str) if actor.has(Role.ADMIN) else []
    stored_teams = [_entry(team.name, teams.definition_of(team), teams.DEFAULTS) for team in listed]
    return {
        "queues": [_entry(queue.name, vars(queue), QUEUE_DEFAULTS) for queue in queues],
        **({"teams": stored_teams} if stored_teams else {}),
        "apps": [_app_entry(app) for app in apps],
        "policies": {scope: own for scope in scopes if scope in policies and (own := _policy(policies[scope]))},
        **({"workflows": stored_workflows} if stored_workflows else {}),  # 0.1.0 would refuse the section
        "schedules": [_schedule_entry(schedule) for schedule in sorted(visible_schedules(actor), key=str)],
    }


def _entry(name: str, stored: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    differing = [field for field, default in defaults.items() if stored[field] != default]
    return {"name": name} | {field: _in_order(stored[field]) for field in differing}


def _app_entry(app: App) -> dict[str, Any]:
    requires = dict(app.definition.parsed.requires)
    if requires.get("memory"):
        requires["memory"] = write_size(requires["memory"])
    own = {"requires": requires, "archived": app.archived, "rate_limit": app.rate_limit}
    fixed: dict[str, Any] = {"parameters": {}} if app.definition.parsed.task else {}
    entry = _entry(app.name, app.definition.parsed.as_dict() | own | fixed, APP_DEFAULTS)
    # Left out, it would mean the limit that the project declares.
    return entry | {"rate_limit": app.rate_limit} if app.declared_rate_limit else entry


def _workflow_entry(workflow: Workflow) -> dict[str, Any]:
    return _entry(workflow.name, vars(workflow), workflows.DEFAULTS | {"steps": None})


def _schedule_entry(schedule: Schedule) -> dict[str, Any]:
    stored = schedule.definition | ({} if schedule.params else {"workflow": schedule.workflow_id})
    return _entry(schedule.name, stored, dict.fromkeys(schedules.FIELDS[1:]) | {"job": {}} | schedules.DEFAULTS)


def _policy(policy: Policy) -> dict[str, Any]:
    values = {}
    for name in filter(policy.values.__contains__, KEYS):
        kind, value = KEYS[name].kind, policy.values[name]
        has_unit = value and isinstance(getattr(kind, "kind", kind), Duration | Size)
        values[name] = kind.write(value) if has_unit else _in_order(value)
    return {part: content for part, content in (("values", values), ("locked", policy.locked)) if content}


def _in_order(value: Any, is_parameter: bool = False) -> Any:
    """In a parameter's value, 1.0 stays a float: a function can tell it from 1."""
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: (name not in ("name", "step"), name))
        return {name: _in_order(value[name], is_parameter or name in _HOLD_PARAMETERS) for name in names}
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 and not is_parameter:
        return int(value)
    return [_in_order(item, is_parameter) for item in value] if isinstance(value, list) else value
