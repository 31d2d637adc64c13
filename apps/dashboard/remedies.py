"""Where to go so that a job that waits can run."""

from collections.abc import Iterator

from django.urls import reverse

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.catalog.models import AD_HOC
from apps.dashboard import links
from apps.dashboard.confirmation import Link
from apps.jobs.models import UNFINISHED, Job
from apps.jobs.queries.reasons import Blocker

_IN_THE_POLICY = {
    "retry_backoff": "Change the backoff",
    "launch_delay": "Change the launch delay",
    "init_cap": "Change limits.init_cap",
    "scheduling_backoff": "Change the scheduling backoff",
    "awaiting_other_worker": "Change the re-put",
}
_OF_WORKERS = ("no_workers", "no_matching_worker", "workers_busy", "awaiting_other_worker", "scheduling_backoff")


def remedies(actor: Actor, job: Job, blocker: Blocker | None) -> list[Link]:
    """The most direct first. None leads to a page that is closed to the actor."""
    return [*_of_limits(actor, blocker), *_of_others(actor, job, blocker)] if blocker else []


def _of_limits(actor: Actor, blocker: Blocker) -> Iterator[Link]:
    code, queue = blocker.code, blocker.queue
    if not (blocker.is_of_queue or code == "breaker_open"):
        # Whether a member may see the app would take a query for each row.
        if code == "rate_limit" and blocker.app != AD_HOC and actor.access().is_everything:
            yield Link(f"The rate limit of app {blocker.app}", reverse("app", args=[blocker.app]))
    elif not actor.has(Role.OPERATOR, queue):
        yield from [links.to("queue", queue)] * actor.access().has_queue(queue)
    elif code == "queue_paused":
        yield Link(f"Resume queue {queue}", reverse("queues", fragment=f"pause-{queue}"))
    elif code == "breaker_open":
        yield Link("See what fails", reverse("failures", query={"window": "1h", "queue": queue}))
        yield Link(f"Close the breaker of {queue}", reverse("queues", fragment=f"close-{queue}"))
    else:
        yield Link(f"Raise the limit of {queue}", reverse("queue", args=[queue]))


def _of_others(actor: Actor, job: Job, blocker: Blocker) -> Iterator[Link]:
    code = blocker.code
    if code in _OF_WORKERS:
        yield Link("See the workers", reverse("workers"))
    if code in ("queue_limit", "workers_busy"):
        within = {"queue": blocker.queue} if blocker.is_of_queue else {}
        yield links.to_jobs("See what runs", state="running", **within)
    if code in _IN_THE_POLICY:
        yield Link(_IN_THE_POLICY[code], reverse("policy", args=[f"job:{job.pk}"]))
    if code == "dependency":
        yield from (links.to("job", parent) for parent in blocker.jobs)
    if code == "concurrency_key":
        yield links.to_jobs("See the jobs with this key", key=job.concurrency_key, state=",".join(UNFINISHED))
    if code == "not_before" and actor.has(Role.OPERATOR, job.queue):
        yield Link("Run it now", reverse("job", args=[job.pk], fragment="run-now"))
    if code == "stopping":
        yield Link("See the attempt that is stopping", reverse("job", args=[job.pk], fragment="attempts"))
    if code == "no_scheduler":
        yield Link("See the cluster's state", reverse("overview"))
