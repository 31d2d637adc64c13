"""The backend's requests to Mulligan."""

import inspect
import os
import uuid
from typing import Any

from mulligan import bodies
from mulligan.django.options import Options
from mulligan.django.results import QUEUE_TAG
from mulligan.errors import Refused
from mulligan.rest import Api, find_login, route

_LEAST_TIMEOUT = 10.0
_LONGEST_TAG = 100

# Django makes a backend for each thread and coroutine, and these are too costly for that.
_servers: dict[tuple[int, str | None, str | None, float], "Server"] = {}


def server_for(options: Options) -> "Server":
    """One for each process: a fork must not speak on its parent's connections."""
    key = os.getpid(), options.url, options.token, options.patience
    known = _servers.get(key)
    if known is None or not known.has_token:  # a `mulligan up` may have started since
        known = _servers[key] = Server(options)
    return known


class Server:
    def __init__(self, options: Options) -> None:
        login = find_login(options.url, options.token)
        self.has_token = bool(login.token)
        self._api = Api(login, options.patience, max(options.patience, _LEAST_TIMEOUT))
        self._places: dict[tuple[str, str], dict[str, str]] = {}  # the app and queue, by Django's names for them
        self._paths: dict[str, str | None] = {}  # by app

    def submit(self, declared: Any, queue: str, job: dict[str, Any]) -> Any:
        key = declared.module_path, queue
        if place := self._places.get(key):
            try:
                return self._submit_to(place, queue, job)
            except Refused as refusal:
                if not any(error["attr"] in place for error in refusal.errors):  # else one has been removed since
                    raise
        description = (inspect.getdoc(declared.func) or "").partition("\n")[0][:200]
        task = {"task": key[0], "queue": queue, "default_queue": declared.queue_name, "description": description}
        made = self._post("django-tasks/", task)
        self._places[key] = place = {"app": made["app"], "queue": made["queue"]}
        return self._submit_to(place, queue, job)

    def job(self, job: int) -> Any:
        """None if there is none that this token may see."""
        try:
            return self._api.get(route("jobs", job))
        except Refused as refusal:
            if refusal.status != 404:
                raise
        return None

    def attempts(self, job: int) -> list[Any]:
        return list(self._api.each(route("jobs", job, "attempts")))

    def task_of(self, app: str) -> str | None:
        if not self._paths.get(app):
            self._paths[app] = self._api.get(route("apps", app)).get("django_task")
        return self._paths[app]

    def _submit_to(self, place: dict[str, str], queue: str, job: dict[str, Any]) -> Any:
        spelled = [] if place["queue"] == queue else [f"{QUEUE_TAG}{queue}"[:_LONGEST_TAG]]
        return self._post("jobs/", job | place | {"tags": [*job["tags"], *spelled]})

    def _post(self, path: str, body: object) -> Any:
        headers = {"Idempotency-Key": uuid.uuid4().hex}  # so it may be sent again if the answer is lost
        return self._api.request("POST", path, content=bodies.encode(body), headers=headers).json()
