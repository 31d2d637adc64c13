"""Committing what a user submits, once for each idempotency key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.catalog.services import AD_HOC
from apps.common.wake import wake_scheduler
from apps.jobs.models import Job, Submission, Task
from apps.jobs.queries.warnings import submission_warnings
from apps.jobs.serializers.inputs import JobInput
from apps.jobs.services import idempotency
from apps.jobs.services.admission import admit
from apps.jobs.services.reader import SubmissionReader
from apps.jobs.transitions import completion
from apps.jobs.transitions.create import Draft, create
from apps.jobs.transitions.finish import revise
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.policies.queries import PolicyResolver

_MOST_WARNINGS = 100


@dataclass(frozen=True, slots=True)
class Receipt:
    ids: list[int]
    drafts: Sequence[Draft] = ()  # none for a repeat
    resolver: PolicyResolver | None = None

    @property
    def is_new(self) -> bool:
        return bool(self.drafts)

    @property
    def warnings(self) -> list[str]:
        """Each once, after the position of the first job that has it."""
        by_job = {draft.job.pk: draft.input_warnings for draft in self.drafts} or _stored_warnings(self.ids)
        positions = dict[str, list[int]]()
        for position, job in enumerate(self.ids):
            for warning in by_job.get(job, ()):
                positions.setdefault(warning, []).append(position)
        found = [
            f"jobs.{first}{f' and {len(others):,} more' if others else ''}: {warning}"
            for warning, (first, *others) in positions.items()
        ]
        left_out = len(found) - _MOST_WARNINGS
        return found[:_MOST_WARNINGS] + ([f"... and {left_out:,} more."] if left_out > 0 else [])


def _stored_warnings(ids: list[int]) -> dict[int, list[str]]:
    jobs = Job.objects.only("app", "queue", "policy", "requires", "driver", "name", "tags", "params").in_bulk(ids)
    resolver = PolicyResolver()
    return {pk: submission_warnings(job, resolver) for pk, job in jobs.items()}


def submit(actor: Actor, data: object, key: str | None = None) -> Receipt:
    actor.require_anywhere(Role.SUBMITTER, "submit a job")
    return _once(actor, data, key, lambda reader: [reader.job(data)])


def submit_bulk(actor: Actor, data: object, key: str | None = None) -> Receipt:
    actor.require_anywhere(Role.SUBMITTER, "submit jobs")
    return _once(actor, data, key, lambda reader: reader.bulk(data))


def submit_command(actor: Actor, data: object, key: str | None = None) -> Receipt:
    actor.require(Role.ADMIN, "run a command or function that is not a registered app", AD_HOC)
    with transaction.atomic():  # its definition is written while it is read
        receipt = _once(actor, data, key, lambda reader: [reader.command(data)])
        if receipt.is_new:
            # Not its arguments, which may hold a secret: they go with the job, but the audit log is kept for ever.
            job = Job.objects.select_related("definition").get(id=receipt.ids[0])
            spec = job.definition.parsed
            after = {"runs": spec.function or job.params["argv"][0], "cwd": spec.cwd}
            audit.record(actor, "job.run-command", f"job:{job.pk}", after=after, queue=job.queue)
    return receipt


def checked(actor: Actor, data: object) -> dict[str, Any]:
    """A job to submit later, with each value in its stored form. Defaults are not filled in: they may change."""
    draft, fields = SubmissionReader(actor).job(data), JobInput.read(data)
    job = draft.job
    for given, stored in ((fields, job.params), (fields.get("driver") or {}, (job.driver or {}).get("params", {}))):
        if "params" in given:
            given["params"] = {name: stored[name] for name in given["params"]}
    if draft.items:
        fields[job.kind]["items"] = draft.items
    return fields | ({"policy": job.policy} if "policy" in fields else {})


def _once(actor: Actor, data: object, key: str | None, read: Callable[[SubmissionReader], list[Draft]]) -> Receipt:
    if key is not None:
        digest = idempotency.digest_for(key, data)
        # Before the body is checked: a repeat stands even if its app has been archived since.
        if earlier := Submission.objects.filter(user=actor.user, key=key).first():
            return _repeat(earlier, digest)
    reader = SubmissionReader(actor)
    drafts = read(reader)
    try:
        return _store(drafts, reader, None if key is None else Submission(user=actor.user, key=key, digest=digest))
    except IntegrityError:
        if key is not None and (earlier := Submission.objects.filter(user=actor.user, key=key).first()):
            return _repeat(earlier, digest)
        raise


def _store(drafts: list[Draft], reader: SubmissionReader, record: Submission | None) -> Receipt:
    with transaction.atomic():
        if record:
            record.save()  # a parallel request with this key waits here for the first one's commit, and then fails
        admit(draft.job.queue for draft in drafts)
        create(drafts, timezone.now(), reader.resolver)
        ids = [draft.job.pk for draft in drafts]
        if record:
            record.job_ids, record.first_job_id = ids, ids[0]
            record.save(update_fields=["job_ids", "first_job"])
        transaction.on_commit(lambda: _heed_edits(ids, reader.resolver), robust=True)
        wake_scheduler()
    return Receipt(ids, drafts, reader.resolver)


def _heed_edits(ids: list[int], resolver: PolicyResolver) -> None:
    """The sweep that follows a policy edit cannot see jobs that were not yet committed."""
    if resolver.is_stale():
        with unit_of_work(ids, timezone.now()) as changes:
            revise(changes, list(Task.objects.filter(job__in=ids, revisable=True).values_list("id", flat=True)))
            completion.review(changes, list(changes.jobs.values()))


def _repeat(earlier: Submission, digest: str) -> Receipt:
    if earlier.digest != digest:
        raise idempotency.reused(earlier.key, f"job {earlier.job_ids[0]}")
    return Receipt(earlier.job_ids)
