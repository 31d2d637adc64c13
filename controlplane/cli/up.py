"""All of Mulligan on one machine, on loopback."""

import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from redis import RedisError

from controlplane import config
from controlplane.cli import local_redis, server, web
from controlplane.cli.supervisor import Supervisor
from controlplane.client import local
from controlplane.client.errors import Unreachable
from controlplane.client.rest import Api
from controlplane.wire.channel import Channel
from controlplane.worker.home import lock

_MULLIGAN = [sys.executable, "-P", "-m", "controlplane"]
_STARTUP = 60
_DRAIN = 10
_DEMO_SLOTS = 4  # its jobs mostly sleep, and its group must fit beside its service


def run(port: int, workers: int, slots: int | None, demo: bool) -> None:
    held = lock(config.private_dir(config.data_dir()) / "up.lock", patience=3)
    if held is None:
        raise config.ConfigError(f"`mulligan up` is already running on {config.data_dir()}.")
    web.free_address("127.0.0.1", port)
    redis_command = None if config.setting("REDIS_URL") else local_redis.command()
    server.migrate()

    signals: list[int] = []
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:
            signal.signal(signum, lambda number, _: signals.append(number))
    supervisor, began = Supervisor([held]), datetime.now(UTC)
    slots = slots or (_DEMO_SLOTS if demo else None)
    names = [f"local-{number}" for number in range(1, workers + 1)]
    try:
        if redis_command:
            supervisor.start("redis", redis_command)
        _await("Redis", _redis_answers, supervisor, signals, patience=10)
        supervisor.start("web", [*_MULLIGAN, "web", "--bind", f"127.0.0.1:{port}"])
        supervisor.start("scheduler", [*_MULLIGAN, "scheduler"])
        for name in names:
            supervisor.start(name, [*_MULLIGAN, "worker", "--name", name, *(["--slots", str(slots)] if slots else [])])
        api = Api(_local_login(f"http://127.0.0.1:{port}"))
        _await("The cluster", lambda: _workers_joined(api, names, began), supervisor, signals, _STARTUP)
        api.close()
        if signals:
            return
        if demo:
            server.load("apps.demo.catalog.install")()
            supervisor.start("demo", [*_MULLIGAN, "demo-trickle"], restarts=False)
        # Last, so that a start that fails does not use up the one showing of the password.
        print(_banner(api.url, server.load("apps.accounts.services.ensure_first_admin")()), flush=True)
        while not signals:
            supervisor.revive()
            time.sleep(0.25)
    finally:
        _stop(supervisor, names, lambda: len(signals) > 1)


def _local_login(url: str) -> local.Login:
    earlier = local.load()
    login = local.Login(url, server.load("apps.accounts.services.local_token")(earlier.token if earlier else ""))
    local.save(login)
    return login


def _await(what: str, is_ready: Callable[[], bool], supervisor: Supervisor, signals: list[int], patience: int) -> None:
    deadline = time.monotonic() + patience
    while not signals and not is_ready():
        if dead := supervisor.dead():
            time.sleep(0.2)  # lets its last lines through
            log = config.data_dir() / "redis.log" if dead[0] == "redis" else "its output above"
            raise config.ConfigError(f"{dead[0]} did not start. See {log} for why.")
        if time.monotonic() > deadline:
            hint = " Check MULLIGAN_REDIS_URL." if config.setting("REDIS_URL") else ""
            raise config.ConfigError(f"{what} did not answer within {patience} s.{hint}")
        time.sleep(0.1)


def _redis_answers() -> bool:
    try:
        Channel(config.redis_url()).ping()
    except RedisError:
        return False
    return True


def _workers_joined(api: Api, names: list[str], began: datetime) -> bool:
    try:
        workers = list(api.each("workers/"))
    except Unreachable:
        return False
    return {worker["name"] for worker in workers if datetime.fromisoformat(worker["started_at"]) >= began} >= set(names)


def _banner(url: str, password: str | None) -> str:
    beside_python = Path(sys.executable).with_name("mulligan")
    command = "mulligan" if shutil.which("mulligan") == str(beside_python) else shlex.quote(str(beside_python))
    sign_in = (
        f"admin, password {password}" if password else f"admin (for a new password: {command} user password admin)"
    )
    return (
        f"\nMulligan is up at {url}\n"
        f"  Sign in:    {sign_in}\n"
        f"  Try a job:  {command} run --retries 3 -- sh -c 'echo try $MULLIGAN_ATTEMPT; [ $MULLIGAN_ATTEMPT = 2 ]'\n"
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
