"""All of Mulligan on one machine, on loopback."""

import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from controlplane import config, findings, hangup
from controlplane.cli import local_redis, server, web
from controlplane.cli.supervisor import Supervisor
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling.fleet import PROJECT_LABELS
from controlplane.wire.checks import check_redis
from controlplane.worker.directory import lock
from mulligan import local
from mulligan.errors import Unreachable
from mulligan.rest import Api

_MULLIGAN = [sys.executable, "-P", "-m", "controlplane"]
_STARTUP = 60
_PROJECT_STARTUP = 660  # the worker gives up on an import before this
_CELERY = "celery"
_REDIS_STARTUP = 10
_DRAIN = 10
_DEMO_SLOTS = 4  # its jobs mostly sleep, and its group must fit beside its service


class CeleryWorker(NamedTuple):
    app: str
    flags: list[str]
    env: Mapping[str, str]  # as the user had it


def run(
    port: int,
    workers: int,
    slots: int | None,
    demo: bool,
    celery: CeleryWorker | None = None,
    flags: Sequence[str] = (),
) -> None:
    held = lock(config.private_dir(config.data_dir()) / "up.lock", patience=3)
    if held is None:
        raise config.ConfigError(f"`mulligan up` is already running on {config.data_dir()}.")
    web.free_address("127.0.0.1", port)
    redis_command = None if config.setting("REDIS_URL") else local_redis.command()
    server.migrate()

    signals: list[int] = []
    supervisor, began = Supervisor([held]), datetime.now(UTC)
    slots = slots or (_DEMO_SLOTS if demo else None)
    flags = [*flags, *(["--slots", str(slots)] if slots else [])]  # for the plain workers
    names = [f"local-{number}" for number in range(1, workers + 1)]
    every_worker = [*names, _CELERY]
    _handle_signals(signals, lambda: supervisor.send(every_worker, signal.SIGHUP))
    try:
        if redis_command:
            supervisor.start("redis", redis_command)
        _await_redis(supervisor, signals)
        supervisor.start("web", [*_MULLIGAN, "web", "--bind", f"127.0.0.1:{port}"])
        server.load("apps.demo.history.making.install" if demo else "apps.demo.history.removal.remove")()
        supervisor.start("scheduler", [*_MULLIGAN, "scheduler"])
        for name in names:
            supervisor.start(name, [*_MULLIGAN, "worker", "--name", name, *flags])
        if celery:
            supervisor.start(_CELERY, [*_MULLIGAN, "celery", "-A", celery.app, *celery.flags], env=celery.env)
        api = Api(_local_login(f"http://127.0.0.1:{port}"))
        if not _await(lambda: _workers_joined(api, names, began), supervisor, signals, _STARTUP):
            raise config.ConfigError(f"The cluster did not answer within {_STARTUP} s. See its output above for why.")
        if celery and not _await(lambda: bool(_celery_workers(api, began)), supervisor, signals, _PROJECT_STARTUP):
            raise config.ConfigError(f"The worker of {celery.app} did not join. See its output above for why.")
        advice = _about_project(celery.app, _celery_workers(api, began)[0], api.url) if celery and not signals else ""
        api.close()
        if signals:
            return
        if demo:
            supervisor.start("demo", [*_MULLIGAN, "demo-trickle"], restarts=False)
        # Last, so that a start that fails does not use up the one showing of the password.
        password = server.load("apps.accounts.services.server.ensure_first_admin")()
        admin = server.load("apps.accounts.services.server.local_admin")().username
        print(_banner(api.url, admin, password, advice), flush=True)
        while not signals:
            supervisor.revive()
            time.sleep(0.25)
    finally:
        _stop(supervisor, every_worker, lambda: len(signals) > 1)


def _handle_signals(stops: list[int], reload: Callable[[], object]) -> None:
    terminal = hangup.Terminal()
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda number, _: stops.append(number))
    signal.signal(signal.SIGHUP, lambda number, _: stops.append(number) if terminal.has_closed() else reload())


def _local_login(url: str) -> local.Login:
    earlier = local.load()
    login = local.Login(url, server.load("apps.accounts.services.server.local_token")(earlier.token if earlier else ""))
    local.save(login)
    return login


def _await(is_ready: Callable[[], bool], supervisor: Supervisor, signals: list[int], patience: int) -> bool:
    """Returns False if the time runs out."""
    deadline = time.monotonic() + patience
    while not signals and not is_ready():
        if dead := supervisor.dead():
            time.sleep(0.2)  # lets its last lines through
            if dead[0] == _CELERY:
                raise config.ConfigError(f"The Celery worker did not start: {supervisor.last_line(_CELERY)}")
            log = config.data_dir() / "redis.log" if dead[0] == "redis" else "its output above"
            raise config.ConfigError(f"{dead[0]} did not start. See {log} for why.")
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def _await_redis(supervisor: Supervisor, signals: list[int]) -> None:
    errors: list[findings.Finding] = []

    def is_usable() -> bool:
        errors[:] = [finding for finding in check_redis(config.redis_url()) if finding.level == "error"]
        findings.raise_fatal(errors)
        return not errors

    if not _await(is_usable, supervisor, signals, _REDIS_STARTUP):
        raise config.ConfigError(f"Redis did not answer within {_REDIS_STARTUP} s as it must. {errors[0].message}")


def _joined(api: Api, began: datetime) -> list[dict[str, Any]]:
    return [worker for worker in api.each("workers/") if datetime.fromisoformat(worker["started_at"]) >= began]


def _workers_joined(api: Api, names: list[str], began: datetime) -> bool:
    try:
        return {worker["name"] for worker in _joined(api, began)} >= set(names)
    except Unreachable:
        return False


def _celery_workers(api: Api, began: datetime) -> list[dict[str, Any]]:
    return [worker for worker in _joined(api, began) if "celery" in worker["runs"]]


def _about_project(app: str, worker: dict[str, Any], url: str) -> str:
    broker, queues = worker["labels"][PROJECT_LABELS["celery"]], ", ".join(worker["queues"])
    return (
        f"  Celery:     {app}, from {broker}, with {format_count(worker['slots'], 'slot')} for: {queues}\n"
        f"  Try a task: call one as you do today, with .delay(), and watch it at {url}/jobs/\n"
        f"  Its tasks:  {url}/apps/ has each one's retry policy and rate limit, and a form that runs it\n"
    )


def _banner(url: str, admin: str, password: str | None, advice: str) -> str:
    beside_python = Path(sys.executable).with_name("mulligan")
    command = "mulligan" if shutil.which("mulligan") == str(beside_python) else shlex.quote(str(beside_python))
    if not config.passwords():
        sign_in = f"with single sign-on (then, to be an admin: {command} user role NAME admin)"
    elif password:
        sign_in = f"{admin}, password {password}"
    else:
        sign_in = f"{admin} (for a new password: {command} user password {admin})"
    script = "echo try $MULLIGAN_ATTEMPT; [ $MULLIGAN_ATTEMPT = 2 ]"
    advice = advice or f"  Try a job:  {command} run --retries 3 -- sh -c '{script}'\n"
    return (
        f"\nMulligan is up at {url}\n"
        f"  Sign in:    {sign_in}\n"
        f"{advice}"
        f"  REST API:   {url}/api/docs/\n"
        f"  Data:       {config.data_dir()}\n"
        "Press Ctrl-C to stop.\n"
    )


def _stop(supervisor: Supervisor, workers: list[str], hurry: Callable[[], bool]) -> None:
    supervisor.ask_to_stop(["demo", *workers], _DRAIN, hurry)
    supervisor.ask_to_stop(workers, 15)  # the second signal stops their programs, which rerun at the next start
    time.sleep(0.1)  # the scheduler is reading their goodbyes
    supervisor.ask_to_stop(["web", "scheduler"], 5)
    supervisor.ask_to_stop(["redis"], 5)
    supervisor.close()
