"""An app's definition: what it runs, with which parameters, and where."""

import hashlib
from typing import Any

import msgspec

from controlplane.core.parsing.names import DEFAULT_QUEUE

KINDS = ("command", "function", "celery_task", "django_task")  # an app has exactly one of these fields
TASK_PARAMETERS: dict[str, dict[str, Any]] = {
    "args": {"type": "object", "description": "The positional arguments, as a JSON list.", "default": []},
    "kwargs": {"type": "object", "description": "The keyword arguments, as a JSON object.", "default": {}},
}


class AppSpec(msgspec.Struct, frozen=True, kw_only=True):
    """A stored definition is never rewritten, so a new field needs a default that keeps old jobs as they were."""

    description: str = ""
    command: list[str] = []
    function: str | None = None  # "package.module:name", in place of a command
    python: str | None = None  # its interpreter; by default the worker's
    celery_task: str | None = None  # in place of a command: a task that a worker's Celery app declares,
    django_task: str | None = None  # or one that its Django site declares
    parameters: dict[str, dict[str, Any]] = {}
    queue: str = DEFAULT_QUEUE
    env: dict[str, str] = {}
    pass_env: list[str] = []
    cwd: str | None = None
    mounts: list[str] = []  # for a worker with a sandbox: the folders to show besides `cwd`
    ready: str | dict[str, str] = "spawn"
    requires: dict[str, Any] = {}
    concurrency: dict[str, Any] | None = None  # {key, limit}, where the key is a template

    @property
    def takes_any_params(self) -> bool:
        return bool(self.function) and not self.parameters

    @property
    def runs(self) -> str:
        """What a worker must offer to run it."""
        return "function" if self.function else "celery" if self.celery_task else "django" if self.django_task else ""

    @property
    def task(self) -> str:
        return self.celery_task or self.django_task or ""

    @property
    def digest(self) -> str:
        """Of all that bears on a job that exists. It is stored, so a field at its default counts for nothing."""
        defaults = AppSpec().as_dict()
        stated = {name: value for name, value in self.as_dict().items() if value != defaults[name]}
        bearing = {name: value for name, value in stated.items() if name not in ("description", "queue")}
        return hashlib.blake2b(msgspec.json.encode(bearing, order="sorted"), digest_size=16).hexdigest()

    def as_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)
