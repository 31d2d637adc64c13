"""From what a user sent to committed jobs."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role, User
from apps.audit import log as audit
from apps.catalog.models import App, Definition
from apps.catalog.services import AD_HOC, ad_hoc_app
from apps.common import rows
from apps.common.inputs import short_text
from apps.common.wake import wake_scheduler
from apps.jobs import shapes
from apps.jobs.inputs import MAX_BULK, BulkInput, JobInput, RunInput
from apps.jobs.models import Dependency, Job, Submission, Task
from apps.jobs.services import visible_jobs
from apps.jobs.transitions import monitor
from apps.jobs.transitions.changes import changing
from apps.jobs.transitions.create import Draft, create
from apps.jobs.transitions.finish import revise
from apps.policies.book import PolicyBook
from apps.policies.services import read_values
from apps.queues.admission import admit
from apps.queues.services import QueueNames
from controlplane.core.command import read_task_params
from controlplane.core.faults import BadValue, Conflict, Faults, quote, suggest
from controlplane.core.needs import merge_requires
from controlplane.core.policy import DEFAULTS, Layer

_ENOUGH_FAULTS = 2000


@dataclass(frozen=True, slots=True)
class Receipt:
    ids: list[int]
    drafts: Sequence[Draft] = ()  # none for a repeat
    book: PolicyBook | None = None

    @property
    def is_new(self) -> bool:
        return bool(self.drafts)


def submit(actor: Actor, data: object, key: str | None = None) -> Receipt:
    actor.require_role(Role.SUBMITTER, "submit a job")
    return _once(actor, data, key, lambda reader: [reader.job(data)])


def submit_bulk(actor: Actor, data: object, key: str | None = None) -> Receipt:
    actor.require_role(Role.SUBMITTER, "submit jobs")
    return _once(actor, data, key, lambda reader: reader.bulk(data))


def submit_command(actor: Actor, data: object, key: str | None = None) -> Receipt:
    actor.require(Role.ADMIN, "run a command that is not a registered app", AD_HOC)
    with transaction.atomic():  # its definition is written while it is read
        receipt = _once(actor, data, key, lambda reader: [reader.command(data)])
        if receipt.is_new:
            audit.record(actor, "job.run-command", f"job:{receipt.ids[0]}")
    return receipt


def submit_scheduled(schedule: str, at: datetime, data: object) -> int:
    reader = _Reader(Actor(User(), Role.OPERATOR))  # whoever saved the schedule was checked then
    job = (draft := reader.job(data)).job
    job.owner, job.schedule, job.scheduled_at, job.name = None, schedule, at, job.name or schedule
    admit([job.queue])
    create([draft], timezone.now(), reader.book)
    return job.pk


def checked(actor: Actor, data: object) -> dict[str, Any]:
    """A job to submit later, with each value in its stored form. Defaults are not filled in: they may change."""
    draft, fields = _Reader(actor).job(data), JobInput().read_or_raise(data)
    job = draft.job
    for given, stored in ((fields, job.params), (fields.get("driver") or {}, (job.driver or {}).get("params", {}))):
        if "params" in given:
            given["params"] = {name: stored[name] for name in given["params"]}
    if draft.items:
        fields[job.kind]["items"] = draft.items
    return fields | ({"policy": job.policy} if "policy" in fields else {})


def _once(actor: Actor, data: object, key: str | None, read: Callable[["_Reader"], list[Draft]]) -> Receipt:
    if key is not None:
        _check_key(key)
        digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
        # Before the body is checked: a repeat stands even if its app has been archived since.
        if earlier := Submission.objects.filter(user=actor.user, key=key).first():
            return _repeat(earlier, digest)
    reader = _Reader(actor)
    drafts = read(reader)
    with transaction.atomic():
        if key is not None:
            # A parallel request with this key waits here for the first one's commit.
            record, is_first = Submission.objects.get_or_create(user=actor.user, key=key, defaults={"digest": digest})
            if not is_first:
                return _repeat(record, digest)
        admit(draft.job.queue for draft in drafts)
        create(drafts, timezone.now(), reader.book)
        ids = [draft.job.pk for draft in drafts]
        if key is not None:
            record.job_ids, record.first_job_id = ids, ids[0]
            record.save(update_fields=["job_ids", "first_job"])
        transaction.on_commit(lambda: _heed_edits(ids, reader.book), robust=True)
        wake_scheduler()
    return Receipt(ids, drafts, reader.book)


def _heed_edits(ids: list[int], book: PolicyBook) -> None:
    """The sweep that follows a policy edit cannot see jobs that were not yet committed."""
    if book.is_stale():
        with changing(ids, timezone.now()) as changes:
            revise(changes, list(Task.objects.filter(job__in=ids, revisable=True).values_list("id", flat=True)))
            monitor.review(changes, list(changes.jobs.values()))


def _check_key(key: str) -> None:
    faults = Faults()
    with faults.at("Idempotency-Key"):
        if not short_text(255)(key).strip():
            raise BadValue("The header is empty. Give a key that is unique to this submission, or leave it out.")
    faults.raise_any()


def _repeat(earlier: Submission, digest: str) -> Receipt:
    if earlier.digest != digest:
        raise Conflict(
            f"The Idempotency-Key {quote(earlier.key)} was used for job {earlier.job_ids[0]}, with another body.",
            "idempotency_key_reused",
        )
    return Receipt(earlier.job_ids)


class _Reader:
    """Checks jobs, and asks the database once for each app, queue and parent that they name."""

    def __init__(self, actor: Actor) -> None:
        self.book = PolicyBook()
        self._actor = actor
        self._input = JobInput()
        self._queues = QueueNames()
        self._apps: dict[str, App | str] = {}
        self._parents: set[int] = set()

    def bulk(self, data: object) -> list[Draft]:
        faults = Faults()
        drafts = []
        for position, job in enumerate(BulkInput().read_or_raise(data)["jobs"]):
            with faults.at(f"jobs.{position}"):
                drafts.append(self.job(job))
            if len(faults.found) > _ENOUGH_FAULTS:
                break
        if (made := sum(draft.rows for draft in drafts)) > MAX_BULK:
            faults.add("jobs", f"The jobs, replicas and members add up to {made:,}. One call takes {MAX_BULK:,}.")
        faults.raise_any()
        return drafts

    def job(self, data: object) -> Draft:
        faults = Faults()
        fields = self._input.read(data, faults)
        app = None
        with faults.at("app"):
            app = self._app(fields["app"]) if "app" in fields else None
        return self._draft(app, fields, faults)

    def command(self, data: object) -> Draft:
        faults = Faults()
        fields = RunInput().read(data, faults)
        fields["params"] = {"argv": fields.get("command", [])}
        return self._draft(ad_hoc_app(self._actor, fields.get("cwd")), fields, faults)

    def _draft(self, app: App | None, fields: dict[str, Any], faults: Faults) -> Draft:
        spec = app.definition.spec if app else {}
        queue: str = fields.get("queue") or spec.get("queue", "")
        if queue:
            with faults.at("queue"):
                self._queues.check(queue)
        columns = shapes.read_shape(fields, faults)
        if app:
            params, items = shapes.read_parameters(spec, fields, faults)
        with faults.at("driver"):
            columns |= self._driver(fields["driver"]) if fields.get("driver") else {}
        with faults.at("policy"):
            inherited = self.book.inherited(queue, app.name) if app else DEFAULTS
            policy = read_values(fields.get("policy", {}), inherited, self._queues, Layer("job:"))
        depends_on = fields.get("depends_on", [])
        self._check_parents([dependency["job"] for dependency in depends_on], faults)
        faults.raise_any()
        assert app
        job = rows.new(
            Job,
            app_id=app.name,
            definition=app.definition,
            owner=self._actor.user,
            name=fields.get("name", ""),
            tags=list(dict.fromkeys(fields.get("tags", ()))),
            params=params,
            queue=queue,
            priority=fields.get("priority", 0),
            policy=policy,
            requires=merge_requires(spec["requires"], fields.get("requires", {})),
            not_before=fields.get("not_before"),
            **columns,
        )
        parents = [Dependency(parent_id=d["job"], on=d.get("on", Dependency.On.SUCCESS)) for d in depends_on]
        return Draft(job, parents, items)

    def _driver(self, given: dict[str, Any]) -> dict[str, Any]:
        faults = Faults()
        with faults.at("app"):
            definition = self._app(given["app"]).definition
            with faults.at("params"):
                params = read_task_params(definition.spec, given.get("params", {}))
        faults.raise_any()
        requires = merge_requires(definition.spec["requires"], given.get("requires", {}))
        return {
            "driver": {"app": given["app"], "params": params, "requires": requires},
            "driver_definition": definition,
        }

    def _app(self, name: str) -> App:
        self._actor.require(Role.SUBMITTER, f"submit to app {name}", name)
        if name not in self._apps:
            if app := next(iter(rows.named(App, "name", [name])), None):
                [app.definition] = rows.among(Definition, "id", [app.definition_id])
            self._apps[name] = app if app and not app.archived else self._why_not(name, app)
        if isinstance(found := self._apps[name], str):
            raise BadValue(found)
        return found

    def _why_not(self, name: str, archived: App | None) -> str:
        if archived:
            return f"App {name} is archived, and takes no new jobs."
        may_suggest = len(self._apps) < 50 and not self._actor.apps
        known = App.objects.filter(archived=False).values_list("name", flat=True)[:1000] if may_suggest else ()
        return f"There is no app {quote(name)}.{suggest(name, known)}"

    def _check_parents(self, ids: list[int], faults: Faults) -> None:
        if unseen := set(ids) - self._parents:
            self._parents.update(visible_jobs(self._actor).filter(id__in=unseen).values_list("id", flat=True))
        for position, parent in enumerate(ids):
            if parent not in self._parents:
                faults.add(f"depends_on.{position}.job", f"There is no job {parent}.")
            elif parent in ids[:position]:
                faults.add(f"depends_on.{position}.job", f"Job {parent} is listed twice. Keep one condition.")
