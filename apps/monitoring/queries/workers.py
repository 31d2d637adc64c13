"""Workers with their load."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Func, IntegerField, OuterRef, Prefetch, QuerySet, Subquery
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Least

from apps.accounts.permissions import Access
from apps.catalog.permissions import apps_within
from apps.jobs.models import Attempt, Job
from apps.workers.models import Quarantine, Worker
from controlplane.core.parsing import names


def workers_with_load() -> QuerySet[Worker]:
    """With how many attempts each runs, and its quarantines."""
    live = Attempt.objects.filter(worker=OuterRef("name"), ended_at=None)
    running = Subquery(live.values(count=Func("id", function="COUNT", output_field=IntegerField())))
    active: Any = Prefetch(
        "quarantines", Quarantine.objects.filter(Quarantine.ACTIVE).order_by("app"), "active_quarantines"
    )
    slots = Cast(KT("offer__slots"), IntegerField())  # the rest were sent ahead, and wait
    return Worker.objects.annotate(running=Least(running, slots)).prefetch_related(active)


def visible_workers(access: Access) -> QuerySet[Worker]:
    """A member sees those that serve one of their queues. Pass them through `as_seen` before they are shown."""
    if access.queues is None:
        return workers_with_load()
    offers = Worker.objects.values_list("id", "offer") if access.queues else ()
    serving = [pk for pk, offer in offers if not offer["queues"] or _known(offer["queues"], access)]
    return workers_with_load().filter(id__in=serving)


def as_seen(workers: Iterable[Worker], access: Access) -> list[Worker]:
    """Changes the instances, so that they name no other team's queues, apps or jobs. They must not be saved."""
    listed = list(workers)
    if not access.is_everything:
        seen = set(quarantines_as_seen([row for worker in listed for row in worker.active_quarantines], access))
        for worker in listed:
            worker.offer = worker.offer | {"queues": _known(worker.offer["queues"], access)}
            worker.active_quarantines = [row for row in worker.active_quarantines if row in seen]
    return listed


def quarantines_as_seen(rows: Iterable[Quarantine], access: Access) -> list[Quarantine]:
    """The evidence counts the attempts of every team that runs the app, so a member gets only the links to theirs."""
    if not (listed := list(rows)) or access.is_everything:
        return listed
    apps = set(apps_within(access).filter(name__in={row.app for row in listed}).values_list("name", flat=True))
    named = {attempt["job"] for row in listed for attempt in row.attempts}
    jobs = set(Job.objects.filter(access.rows(), id__in=named).values_list("id", flat=True))
    for row in listed:
        row.attempts = [attempt for attempt in row.attempts if attempt["job"] in jobs]
        if access.queues is not None:
            row.evidence, row.ending = "It failed there again and again, while it worked elsewhere.", ""
    return [row for row in listed if row.app in apps]


def _known(served: list[str], access: Access) -> list[str]:
    """Those that the reader may see, or that hold one of theirs."""
    above = {level for queue in access.queues or () for level in names.lineage(queue)}
    return [queue for queue in served if access.has_queue(queue) or queue in above]
