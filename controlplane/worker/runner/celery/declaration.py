"""What a Celery app tells its worker: its broker, tasks, queues and limits, and which settings have no effect."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from celery.app.task import Task
from kombu.common import Broadcast

from ..handler import Fields, Refused

_PORTS = {"redis": 6379, "amqp": 5672}
_MOST_NAMES = 3


def of(worker: Any) -> Fields:
    app, queues = worker.app, worker.app.amqp.queues.consume_from
    if broadcast := [name for name, queue in queues.items() if isinstance(queue, Broadcast)]:
        raise Refused(
            f"The broadcast queue {broadcast[0]} cannot be honoured: a job runs on one worker. "
            f"Leave it out with -X {broadcast[0]}, and serve it with `celery worker`."
        )
    limits = {
        name: (task.time_limit or worker.time_limit, task.soft_time_limit or worker.soft_time_limit)
        for name, task in app.tasks.items()
    }
    return {
        "label": broker_label(app),
        "tasks": {name: _task(worker, task) for name, task in app.tasks.items()},
        "queues": [queue.name for queue in queues.values()],
        "slots": 1 if worker.pool_cls.__module__.endswith(".solo") else worker.concurrency,
        "time_limits": {name: pair for name, pair in limits.items() if any(pair)},
        "max_attempts": worker.max_tasks_per_child,
        "max_memory": worker.max_memory_per_child and int(worker.max_memory_per_child * 1024),
        "notes": list(_notes(worker)),
    }


def broker_label(app: Any) -> str:
    """With no credentials, and spelt one way: workers with the same label run each other's jobs."""
    with app.connection_for_read() as connection:
        kind, place = connection.transport.driver_type, str(connection.virtual_host or "").lstrip("/")
        host = "127.0.0.1" if connection.hostname in (None, "localhost") else connection.hostname
        port = connection.port or _PORTS.get(kind)
        prefix = connection.transport_options.get("global_keyprefix")
    if str(host).startswith("socket://"):  # kombu leaves the rest of a redis+socket URL here, password and all
        url = urlsplit(str(host))
        database = parse_qs(url.query).get("virtual_host", [place])[0].lstrip("/")
        query = f"?virtual_host={database}" if database not in ("", "0") else ""
        return f"{kind}+socket://{url.path}{query}{f'#{prefix}' if prefix else ''}"
    address, place = f"{host}:{port}" if port else host, place or ("0" if kind == "redis" else "")
    return f"{kind}://{address}/{place}" + (f"#{prefix}" if prefix else "")


def _task(worker: Any, task: Any) -> Fields:
    try:
        queue = worker.app.amqp.router.route({"queue": getattr(task, "queue", None)}, task.name, (), {}, task)[
            "queue"
        ].name
    except Exception:  # a router may need the arguments of a real call
        queue = worker.app.conf.task_default_queue
    doc = task.__doc__ if task.__doc__ != Task.__doc__ else ""
    rate = None if worker.disable_rate_limits or not task.rate_limit else str(task.rate_limit)
    return {"queue": queue, "description": (doc or "").strip().partition("\n")[0][:200], "rate_limit": rate}


def _notes(worker: Any) -> Iterator[str]:
    conf, tasks = worker.app.conf, worker.app.tasks
    by_task = {
        "acks_late": "A message is acknowledged once it is a job, and retry.lost reruns a task whose worker is lost.",
        "reject_on_worker_lost": "retry.lost does that; to rerun a task that kills its own process, set retry.local.",
        "retry_on_worker_lost": "retry.lost does that; to rerun a task that kills its own process, set retry.local.",
        "Request": "Use the task's on_failure, which also hears of timeouts and lost workers.",
        "Strategy": "Mulligan's scheduler decides when a task runs.",
    }
    for name, instead in by_task.items():
        usual = getattr(Task, name, None) if name.istitle() else None
        if users := sorted(key for key, task in tasks.items() if (getattr(task, name, None) or None) != usual):
            more = f" and {len(users) - _MOST_NAMES} more" if len(users) > _MOST_NAMES else ""
            whose = "" if len(users) == len(tasks) else f", which {', '.join(users[:_MOST_NAMES])}{more} set,"
            yield f"{name}{whose} has no effect. {instead}"
    if worker.prefetch_multiplier != 4:
        yield "The prefetch multiplier has no effect. Short tasks are sent ahead by themselves; see --no-lookahead."
    if "visibility_timeout" in conf.broker_transport_options:
        yield "visibility_timeout has no effect on a task once it is a job. retry.lost reruns one whose worker is lost."
    if worker.task_events:
        yield "Task events (-E) are not sent, so Flower shows no tasks. Mulligan's pages show every attempt."
    if worker.pool_cls.__module__ != "celery.concurrency.prefork":
        yield "The choice of pool has no effect. Each task runs in a process of its own, one at a time."
    if worker.statedb:
        yield "The state database has no effect. Mulligan's database keeps revokes."
