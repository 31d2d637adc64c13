"""From what a user sent to drafts of jobs."""

from collections.abc import Generator
from typing import Any

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.catalog.permissions import may_see, require_use, visible_apps
from apps.catalog.serializers import check_what_runs
from apps.catalog.services import ad_hoc_app
from apps.jobs.models import Dependency, Job
from apps.jobs.queries.items import read_in_slices
from apps.jobs.serializers.inputs import MAX_BULK, BulkInput, JobInput, RunInput
from apps.jobs.services import concurrency, shapes
from apps.jobs.sql import rows
from apps.jobs.transitions.create import Draft
from apps.policies.queries import PolicyResolver
from apps.queues.queries import QueueNames
from controlplane.core.commands.template import read_task_params
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote, suggest
from controlplane.core.policy.resolution import DEFAULTS, Layer
from controlplane.core.policy.validation import read_values
from controlplane.core.scheduling.needs import merge_requires
from controlplane.core.scheduling.overrides import Overrides, pinned_names

_ENOUGH_ERRORS = 2000


class SubmissionReader:
    """Checks jobs, and asks the database once for each app, queue and parent that they name."""

    def __init__(self, actor: Actor, resolver: PolicyResolver | None = None) -> None:
        self.resolver = resolver or PolicyResolver()
        self._actor = actor
        self._queues = QueueNames(actor)
        self._apps: dict[str, App | str] = {}
        self._parents: set[int] = set()

    def bulk(self, data: object) -> list[Draft]:
        errors = FieldErrors()
        drafts = []
        for position, job in enumerate(BulkInput.read(data)["jobs"]):
            with errors.at(f"jobs.{position}"):
                drafts.append(self.job(job))
            if len(errors.found) > _ENOUGH_ERRORS:
                break
        if (made := sum(draft.rows for draft in drafts)) > MAX_BULK:
            errors.add("jobs", f"The jobs, replicas and members add up to {made:,}. One call takes {MAX_BULK:,}.")
        errors.raise_any()
        return drafts

    def job(self, data: object) -> Draft:
        errors = FieldErrors()
        fields = JobInput.read(data, errors)
        return self._draft(self._app_in(fields, errors), fields, errors)

    def job_in_slices(self, data: object, is_step: bool = False) -> Generator[None, None, Draft]:
        """As `job`, for the scheduler: it pauses after each slice of items, since there may be very many."""
        errors = FieldErrors()
        fields = JobInput.read(data, errors)
        draft = self._draft(self._app_in(fields, errors), fields, errors, is_step, reads_items=False)
        kind = shapes.items_field(fields)
        with errors.at(f"{kind}.items"):
            for some in read_in_slices(draft.job, (fields.get(kind) or {}).get("items", [])):
                draft.items.extend(some)
                yield
        errors.raise_any()
        return draft

    def command(self, data: object) -> Draft:
        errors = FieldErrors()
        fields = RunInput.read(data, errors)
        check_what_runs(fields, errors)
        if "function" not in fields:
            if "command" in fields and fields.get("params"):
                errors.add("params", "Only a function takes these. Put a program's arguments in its command.")
            fields["params"] = {"argv": fields.get("command", [])}
        app = ad_hoc_app(self._actor, fields.get("cwd"), fields.get("function"), fields.get("python"))
        return self._draft(app, fields, errors)

    def _app_in(self, fields: dict[str, Any], errors: FieldErrors) -> App | None:
        with errors.at("app"):
            return self._app(fields["app"]) if "app" in fields else None
        return None

    def _draft(
        self,
        app: App | None,
        fields: dict[str, Any],
        errors: FieldErrors,
        is_step: bool = False,
        reads_items: bool = True,
    ) -> Draft:
        queue: str = fields.get("queue") or (app.definition.parsed.queue if app else "")
        if queue:
            with errors.at("queue"):
                if app and queue == app.definition.parsed.queue and not self._actor.access().has_queue(queue):
                    raise BadValue(_own_queue_needed(self._actor, app))
                self._queues.check(queue)
        columns = shapes.read_shape(fields, errors, is_step)
        if app:
            given = fields if reads_items else shapes.without_items(fields)
            params, items = shapes.read_parameters(app.definition.parsed, given, errors, is_step)
        with errors.at("driver"):
            columns |= self._driver(fields["driver"]) if fields.get("driver") else {}
        with errors.at("policy"):
            inherited = self.resolver.inherited(queue, app.name) if app else DEFAULTS
            policy = read_values(fields.get("policy", {}), inherited, self._queues.check, Layer("job:"))
        depends_on = fields.get("depends_on", [])
        self._check_parents([dependency["job"] for dependency in depends_on], errors)
        errors.raise_any()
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
            requires=merge_requires(app.definition.parsed.requires, fields.get("requires", {})),
            not_before=fields.get("not_before"),
            **columns,
        )
        job.pinned = _pinned(job, fields) or None
        job.concurrency = fields.get("concurrency") or _key_from_app(app, params, fields)
        parents = [Dependency(parent_id=d["job"], on=d.get("on", Dependency.On.SUCCESS)) for d in depends_on]
        return Draft(job, parents, items)

    def _driver(self, given: dict[str, Any]) -> dict[str, Any]:
        errors = FieldErrors()
        with errors.at("app"):
            definition = self._app(given["app"]).definition
            with errors.at("params"):
                params = read_task_params(definition.parsed, given.get("params", {}))
        errors.raise_any()
        requires = merge_requires(definition.parsed.requires, given.get("requires", {}))
        return {
            "driver": {"app": given["app"], "params": params, "requires": requires},
            "driver_definition": definition,
        }

    def _app(self, name: str) -> App:
        self._actor.require(Role.MEMBER, f"submit to app {name}", name)  # the role is checked with the queue
        if name not in self._apps:
            app = App.objects.select_related("definition").filter(name=name).first()
            if app := app if app and may_see(self._actor, app) else None:
                require_use(self._actor, app)
            self._apps[name] = app if app and not app.archived else self._why_not(name, app)
        if isinstance(found := self._apps[name], str):
            raise BadValue(found)
        return found

    def _why_not(self, name: str, archived: App | None) -> str:
        if archived:
            return f"App {name} is archived, and takes no new jobs."
        may_suggest = len(self._apps) < 50 and not self._actor.apps
        known = visible_apps(self._actor).filter(archived=False) if may_suggest else App.objects.none()
        return f"There is no app {quote(name)}.{suggest(name, known.values_list('name', flat=True)[:1000])}"

    def _check_parents(self, ids: list[int], errors: FieldErrors) -> None:
        if unseen := set(ids) - self._parents:
            found = Job.objects.filter(self._actor.access().rows(), id__in=unseen)
            for parent, queue in found.values_list("id", "queue"):
                self._actor.require_role(Role.SUBMITTER, f"depend on job {parent}", queue)
                self._parents.add(parent)
        for position, parent in enumerate(ids):
            if parent not in self._parents:
                errors.add(f"depends_on.{position}.job", f"There is no job {parent}.")
            elif parent in ids[:position]:
                errors.add(f"depends_on.{position}.job", f"Job {parent} is listed twice. Keep one condition.")


def _own_queue_needed(actor: Actor, app: App) -> str:
    usable = ", ".join((actor.access(Role.SUBMITTER).queues or ())[:5])
    return (
        f"App {app} goes to queue {app.definition.parsed.queue} by default, which is not yours. Give one of: {usable}."
    )


def _pinned(job: Job, fields: dict[str, Any]) -> list[str]:
    def given(part: dict[str, Any], stored: dict[str, Any]) -> Overrides:
        return Overrides({name: stored[name] for name in part.get("params", ())}, part.get("requires", {}))

    found = pinned_names(job.definition.parsed, given(fields, job.params))
    if job.driver and job.driver_definition:
        found += pinned_names(job.driver_definition.parsed, given(fields["driver"], job.driver["params"]), "driver.")
    return found


def _key_from_app(app: App, params: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any] | None:
    if not (spec := app.definition.parsed).concurrency:
        return None
    kind = shapes.items_field(fields)
    return concurrency.of_submission(spec, params, (fields.get(kind) or {}).get("items", ()), f"{kind}.items")
