"""The demo's queues, apps, policies and workflow. What exists already is left as its operator has set it."""

import sys
from pathlib import Path
from typing import Any

from django.contrib.auth.hashers import make_password
from django.db import transaction

from apps.accounts.models import Role, User
from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.catalog.services import change_app, register_app
from apps.configuration.services import policies
from apps.demo import functions
from apps.demo import program as programs
from apps.demo.workflow import NIGHTLY
from apps.queues.models import Queue
from apps.queues.services import create_queue
from apps.schedules.services.editing import create_schedule
from apps.workflows.models import Workflow
from apps.workflows.services.editing import create_workflow
from controlplane.core.commands.mounts import Mount

_PROGRAM = [sys.executable, "-I", str(Path(__file__).with_name("program.py"))]

_QUEUE_POLICIES: dict[str, dict[str, Any]] = {
    "demo": {"backoff.base": "2s", "backoff.max": "1m", "scheduling_backoff.enabled": True},
    "demo.etl": {
        "retry.local": 3,
        "retry.rules": [{"name": "throttled", "exit_codes": [75], "action": "retry_free", "delay": "1s"}],
    },
    "demo.web": {"limits.process_failures": 8, "limits.window": "5m"},
    "demo.media": {"retry.local": 1, "retry.reput": 1},
    "demo.big": {},
    "demo.nightly": {"retry.local": 1, "retry.reput": 0},
    "demo.science": {"retry.reput": 1, "retry.reput_queues": ["demo.big"]},
}
_APPS: dict[str, tuple[str, dict[str, Any]]] = {
    "fetch": ("demo.etl", {"source": {"type": "choice", "choices": ["orders", "stock", "prices"]}}),
    "plan": ("demo.etl", {}),
    "serve": ("demo.web", {}),
    "fit": ("demo.science", {}),
    "resize": ("demo.media", {"image": {"type": "string"}, "width": {"type": "integer", "default": 800, "min": 1}}),
    "simulate": ("demo.science", {"samples": {"type": "integer", "default": 100_000, "min": 10, "max": 10**7}}),
    "extract": ("demo.nightly", {"day": {"type": "string"}}),
    "load": ("demo.nightly", {"counts": {"type": "object"}, "currencies": {"type": "object"}}),
    "page": ("demo.nightly", {"reason": {"type": "string"}}),
}
_SETTINGS: dict[str, dict[str, Any]] = {"fit": {"ready": "notify"}, "load": {"env": {"RATES": "EUR,USD"}}}
_FUNCTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "report": ("demo.etl", {"day": {"type": "string"}}),
    "index": ("demo.etl", {"pages": {"type": "integer", "default": 40, "min": 1, "max": 1000}}),
    "clean": ("demo.nightly", {"file": {"type": "string"}}),
    "currencies": ("demo.nightly", {"markets": {"type": "list"}}),
    "publish": ("demo.nightly", {"rows": {"type": "integer"}}),
}


def demo_actor() -> Actor:
    user, _ = User.objects.get_or_create(username="demo", defaults={"password": make_password(None)})
    return Actor(user, Role.ADMIN)


@transaction.atomic
def install() -> None:
    actor, is_first_time = demo_actor(), not App.objects.filter(name="demo-fetch").exists()
    has_had_workflow = App.objects.filter(name="demo-extract").exists()
    for name, values in _QUEUE_POLICIES.items():
        if not Queue.objects.filter(name=name).exists():
            create_queue(actor, {"name": name})
            policies.change(actor, f"queue:{name}", {"values": values, "comment": "Set up by the demo."})
    for program, (queue, parameters) in _APPS.items():
        runs: dict[str, Any] = {"command": [*_PROGRAM, program, *(f"{{{{{parameter}}}}}" for parameter in parameters)]}
        about = {"description": getattr(programs, program).__doc__, **_SETTINGS.get(program, {})}
        runs["mounts"] = [str(Mount(str(Path(__file__).parent)))]
        _define(actor, f"demo-{program}", runs, about | {"parameters": parameters, "queue": queue})
    for name, (queue, parameters) in _FUNCTIONS.items():
        about = {"description": getattr(functions, name).__doc__, "parameters": parameters, "queue": queue}
        # From this folder, since the worker's own may hold another package named apps.
        runs = {"function": f"{functions.__name__}:{name}", "cwd": str(Path(__file__).parents[2])}
        runs["mounts"] = [str(Mount(runs["cwd"]))]  # a sandbox would otherwise let it write there
        _define(actor, f"demo-{name}", runs, about)
    if is_first_time:
        job = {"app": "demo-fetch", "params": {"source": "prices"}, "tags": ["demo"]}
        create_schedule(actor, {"name": "demo-prices", "cron": "0 * * * *", "job": job})
    if not (has_had_workflow or Workflow.objects.filter(name=NIGHTLY["name"]).exists()):
        create_workflow(actor, NIGHTLY)


def _define(actor: Actor, name: str, runs: dict[str, Any], others: dict[str, Any]) -> None:
    if (app := App.objects.filter(name=name).first()) is None:
        register_app(actor, {"name": name} | runs | others)
    elif app.definition.author == actor.name:
        change_app(actor, name, runs)  # the installation may have moved, or been upgraded
