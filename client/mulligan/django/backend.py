"""Turns Django's tasks into jobs, and jobs into their results."""

from collections.abc import Mapping, Sequence
from datetime import timezone
from functools import cached_property
from typing import Any

from mulligan.django import api, discovery, results, running
from mulligan.django.options import Options, faults
from mulligan.django.server import server_for
from mulligan.rest import find_login

_LABEL = "django.project"


class MulliganBackend(api.BaseTaskBackend):  # type: ignore[misc]
    __module__ = "mulligan.django"

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: Mapping[str, Any]) -> None:
        super().__init__(alias, params)
        self._given_queues = params.get("QUEUES", [])

    def validate_task(self, task: Any) -> None:
        super().validate_task(task)
        discovery.remember(task)

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """At once, also inside a transaction, as Django specifies. It returns when the job is committed."""
        self.validate_task(task)
        job = {
            "params": {"args": api.normalize_json(args), "kwargs": api.normalize_json(kwargs)},
            "priority": int(task.priority),
            "not_before": task.run_after and task.run_after.astimezone(timezone.utc).isoformat(),
            "requires": {"labels": {_LABEL: self._options.project}},
            "tags": [results.new_key()],
        }
        submitted = server_for(self._options).submit(discovery.remember(task), task.queue_name, job)
        # If the request had to be repeated, the job may have run since. That is for `refresh` to tell.
        result = results.result_of(task, submitted | {"state": "pending"})
        api.signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        server, number = server_for(self._options), results.job_of(str(result_id))
        job = None if number is None else server.job(number)
        path = server.task_of(job["app"]) if job and self._is_ours(job, str(result_id)) else None
        if not (job and path):
            raise api.TaskResultDoesNotExist(result_id)
        if (task := discovery.find(path, self._options.modules)) is None:
            raise api.TaskResultDoesNotExist(f"{result_id} is of the task {path}, which this site does not declare.")
        return results.result_of(results.as_enqueued(task, self, job), job, server.attempts(job["id"]))

    def check(self, **kwargs: Any) -> list[Any]:
        """Without a request, since checks also run where there is no server, as in a build."""
        if found := self._faults():
            return [api.checks.Error(fault, id="mulligan.E001") for fault in found]
        if find_login(self._options.url, self._options.token).token:
            return []
        hint = 'Start `mulligan up` here, or set "token" or MULLIGAN_TOKEN to one from `mulligan token create`.'
        said = f'TASKS["{self.alias}"] has no token for Mulligan, so it cannot enqueue.'
        return [api.checks.Warning(said, hint=hint, id="mulligan.W001")]

    # `mulligan django` uses the next three, and may be of another release than this package.

    @property
    def mulligan_project(self) -> str:
        return self._options.project

    def declared_tasks(self) -> dict[str, Any]:
        return discovery.discover(self._options.modules)

    run_attempt = running.run

    @cached_property
    def _options(self) -> Options:
        if found := self._faults():
            raise api.ImproperlyConfigured("\n".join(found))
        return Options(**self.options)

    def _faults(self) -> list[str]:
        found = list(faults(self.options))
        if isinstance(self._given_queues, str) or not all(isinstance(name, str) and name for name in self.queues):
            found.append('["QUEUES"] must be a list of names, such as ["default", "mail"].')
        return [f'TASKS["{self.alias}"]{fault}' for fault in found]

    def _is_ours(self, job: Mapping[str, Any], result_id: str) -> bool:
        project = job["requires"].get("labels", {}).get(_LABEL, self._options.project)
        return job["kind"] == "single" and results.id_of(job) == result_id and project == self._options.project
