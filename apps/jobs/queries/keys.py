"""Why a job waits for its concurrency key."""

from collections.abc import Collection

from apps.accounts.permissions import Access
from apps.jobs.models import Job
from apps.jobs.sql import keys
from controlplane.core.parsing.errors import quote
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling.concurrency import Contender

_NAMED = 3


class KeyHolders:
    """Who holds the keys that some jobs wait for, and who is first in line, from up to three queries."""

    def __init__(self, jobs: Collection[Job], access: Access | None) -> None:
        """Only jobs within `access` are named; without it, only those in the queues of `jobs`."""
        claims = {job.key_claim for job in jobs if job.key_claim and not job.holds_key}
        self._holders, self._next = keys.holders(claims), keys.waiters(claims, 1)
        access = access or Access(tuple({job.queue for job in jobs}))
        others = {each.job for own in (*self._holders.values(), *self._next.values()) for each in own}
        hidden = Job.objects.none() if access.is_everything else Job.objects.exclude(access.rows())
        self._hidden = set(hidden.filter(id__in=others).values_list("id", flat=True))

    def explain(self, job: Job) -> str:
        """The only sentence that names other jobs of a key. They share its top-level queue, but perhaps no other."""
        claim, waiting = job.key_claim or "", f"Waiting for the key {quote(job.concurrency_key)}"
        holders = [each for each in self._holders.get(claim, ()) if each.job != job.pk]
        limit = min([job.concurrency_limit or 1, *(each.limit for each in holders)])
        if len(holders) >= limit:
            whose = "" if limit == job.concurrency_limit else ", set by a holder"
            verb = "hold" if holders[1:] else "holds"
            return f"{waiting}, which {self._format_jobs(holders)} {verb}. The limit is {limit:,}{whose}."
        first = next((each for each in self._next.get(claim, ()) if each.job != job.pk), None)
        if first is None:
            return f"{waiting}, which the scheduler is about to give it."
        held = f" It is held by {self._format_jobs(holders)}." if holders else ""
        return f"{waiting}, behind {self._format_jobs([first])}, whose limit is {first.limit:,}.{held}"

    def _format_jobs(self, jobs: list[Contender]) -> str:
        if not (ids := [str(each.job) for each in jobs if each.job not in self._hidden][:_NAMED]):
            return f"{len(jobs):,} jobs of other queues" if jobs[1:] else "a job of another queue"
        *others, last = ids + [format_count(len(jobs) - len(ids), "other")] * (len(jobs) > len(ids))
        return f"jobs {', '.join(others)} and {last}" if others else f"job {last}"
