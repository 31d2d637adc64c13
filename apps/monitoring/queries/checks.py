"""What `mulligan doctor` reports."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from apps.accounts.permissions import Access, Actor
from apps.common.database import check_database
from apps.jobs.queries import counts
from apps.monitoring.queries.attention import concerns
from apps.monitoring.queries.workers import as_seen, visible_workers
from apps.workers.models import Lease, Worker
from controlplane import __version__, mounts
from controlplane.core.parsing.units import format_count
from controlplane.findings import Finding
from controlplane.wire.checks import check_redis


class Check(NamedTuple):
    """The result of one check."""

    name: str
    level: str  # ok, warning or error
    message: str


def run_checks(actor: Actor, now: datetime) -> Iterator[Check]:
    """Members get those that bear on their own jobs."""
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        yield Check("database", "error", "It is not set up for this release. Run `mulligan migrate` on the server.")
        return
    if (access := actor.access()).queues is None:
        yield from _servers()
    if not Lease.is_held(now):
        yield Check("scheduler", "error", "None is running, so nothing starts. Start one with `mulligan scheduler`.")
        return
    yield Check("scheduler", "ok", f"The leader is on {Lease.objects.get().host}.")
    yield from _workers(now, access)
    for concern in concerns(actor, counts.totals(access), now) if access.apps is None else ():
        yield Check("work", concern.level, concern.message)


def _servers() -> Iterator[Check]:
    yield from _named("database", check_database()) or [Check("database", "ok", f"{connection.display_name} answers.")]
    yield from _named("data folder", mounts.check_data_folder())
    yield from _named("redis", check_redis(settings.REDIS_URL)) or [Check("redis", "ok", "It answers.")]


def _named(name: str, found: list[Finding]) -> list[Check]:
    return [Check(name, finding.level, finding.message) for finding in found]


def _workers(now: datetime, access: Access) -> Iterator[Check]:
    online = as_seen(visible_workers(access).filter(presence=Worker.Presence.ONLINE).order_by("name"), access)
    if fit := [worker for worker in online if not worker.why_unavailable(now)]:
        slots = format_count(sum(worker.offer["slots"] for worker in fit), "slot")
        yield Check("workers", "ok", f"{format_count(len(fit), 'worker')} with {slots}.")
        yield from _projects(fit)
    else:
        advice = "Start one with `mulligan worker`, with the server's MULLIGAN_REDIS_URL."
        yield Check("workers", "error", f"None takes work. {advice}")
    for worker in online:
        if unavailable := worker.why_unavailable(now):
            advice = f" Undo that with `mulligan workers resume {worker}`." if worker.drained else ""
            yield Check("workers", "warning", f"{worker} is {unavailable}.{advice}")
        elif worker.release != __version__:
            yield Check("workers", "warning", f"{worker} runs {worker.release}. Upgrade it to {__version__}.")


def _projects(workers: list[Worker]) -> Iterator[Check]:
    by_project: dict[str, list[Worker]] = {}
    for worker in workers:
        if project := worker.project:
            by_project.setdefault(f"{project.kind.title()} at {project.name}", []).append(worker)
    for name, own in sorted(by_project.items()):
        tasks = max(worker.project.tasks for worker in own if worker.project)
        queues = ", ".join(sorted({queue for worker in own for queue in worker.offer["queues"]}))
        if tasks:
            counts = f"{format_count(len(own), 'worker')} and {format_count(tasks, 'task')}"
            yield Check("projects", "ok", f"{name} has {counts}, for {queues}.")
        else:
            yield Check("projects", "warning", f"{name} declares no task. See that its task modules are imported.")
