"""Reading and changing a scope's policy. REST, the policy form and the admin site all come through here."""

from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.wake import wake_scheduler
from apps.configuration.queries import Scope, find_scope
from apps.jobs.transitions.control import set_policy
from apps.policies import models
from apps.policies.queries import PolicyResolver
from apps.policies.serializers import PolicyInput, RollbackInput
from apps.queues.queries import QueueNames
from controlplane.core.failures.retry import describe_policy
from controlplane.core.parsing.errors import BadValue, Conflict, FieldErrors
from controlplane.core.policy import resolution as core
from controlplane.core.policy.diff import describe
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.resolution import Layer, Policy
from controlplane.core.policy.validation import read_values


class StaleRevision(Conflict):
    """The policy has been saved since the revision that the caller read."""


@dataclass(frozen=True)
class ScopePolicy:
    """A scope's policy: what it inherits, and what it sets itself."""

    actor: Actor  # who has read it
    scope: Scope
    revision: int
    inherited: Policy
    own: Layer

    @property
    def is_editable(self) -> bool:
        return self.actor.has(Role.OPERATOR, self.scope.queue)

    @property
    def effective(self) -> Policy:
        return self.inherited.under(self.own)

    @property
    def warnings(self) -> list[str]:
        return core.warnings(self.effective, self.own)

    @property
    def summary(self) -> str:
        return describe_policy(self.effective, self.scope.has_celery_tasks())

    @property
    def snapshot(self) -> dict[str, Any]:
        return {"values": dict(self.own.values), "locked": list(self.own.locked)}


def read(actor: Actor, scope_name: str) -> ScopePolicy:
    scope = find_scope(actor, scope_name)
    return _standing(actor, scope, models.Policy.objects.filter(scope=scope.name).first() or _unedited(scope))


def _unedited(scope: Scope) -> models.Policy:
    """A job's policy lives on the job, and gets a row here only when someone edits it."""
    return models.Policy(scope=scope.name, values=scope.job.policy if scope.job else {})


def _standing(actor: Actor, scope: Scope, row: models.Policy) -> ScopePolicy:
    return ScopePolicy(actor, scope, row.revision, PolicyResolver().resolve(scope.earlier), row.layer)


def propose(standing: ScopePolicy, data: object) -> tuple[ScopePolicy, str]:
    """The policy as it would be after a change, and the change's comment. Nothing is written."""
    errors = FieldErrors()
    given = PolicyInput.read(data, errors)
    own = standing.own
    queues = QueueNames(standing.actor, Role.SUBMITTER if standing.is_editable else Role.VIEWER)  # or it is a preview
    with errors.at("values"):
        values = read_values(given.get("values", {}), standing.inherited, queues.check, own)
    unset = set(given.get("unset", ()))
    for name in sorted(unset.intersection(given.get("values", ()))):
        errors.add("unset", f"{name} is in values too. Set it or unset it, not both.")
    locked = sorted(set(given.get("locked", own.locked)))
    for name in locked:
        if standing.scope.job:
            errors.add("locked", f"{name} cannot be locked here: no scope comes after a job's.")
        elif not KEYS[name].fits(own.scope):
            errors.add("locked", f"{name} cannot be locked here: only global and queues may set it.")
        elif name in standing.inherited.locks and name not in own.locked:
            errors.add("locked", f"{name} is locked by {standing.inherited.locks[name]} already.", "locked")
    errors.raise_any()
    kept = {name: value for name, value in own.values.items() if name not in unset}
    return replace(standing, own=Layer(own.scope, kept | values, locked)), given.get("comment", "").strip()


@transaction.atomic
def change(actor: Actor, scope_name: str, data: object, expected_revision: int | None = None) -> ScopePolicy:
    row, before = _lock(actor, scope_name, expected_revision)
    return _save(actor, row, before, *propose(before, data))


@transaction.atomic
def roll_back(actor: Actor, scope_name: str, data: object, expected_revision: int | None = None) -> ScopePolicy:
    """Return to how the policy was at a revision, as a new revision."""
    row, before = _lock(actor, scope_name, expected_revision)
    return _save(actor, row, before, *propose_rollback(before, data))


def propose_rollback(before: ScopePolicy, data: object) -> tuple[ScopePolicy, str]:
    errors = FieldErrors()
    given = RollbackInput.read(data)
    with errors.at("revision"):
        target = snapshot_at(before, given["revision"])
    errors.raise_any()
    comment = given.get("comment") or f"Rolled back to revision {given['revision']}."
    unset = [name for name in before.own.values if name not in target["values"]]
    return propose(before, {**target, "unset": unset, "comment": comment})


def snapshot_at(standing: ScopePolicy, number: int) -> dict[str, Any]:
    if number == standing.revision:
        return standing.snapshot
    following = models.Revision.objects.filter(policy__scope=standing.scope.name, number=number + 1).first()
    if following is None:
        raise BadValue(f"There is no revision {number}; the latest is {standing.revision}.")
    return dict(following.before)


def scope_to_edit(actor: Actor, scope_name: str) -> Scope:
    actor.require_anywhere(Role.OPERATOR, "edit a policy")
    scope = find_scope(actor, scope_name)
    actor.require(Role.OPERATOR, "edit this policy", scope.app, scope.queue)
    return scope


def _lock(actor: Actor, scope_name: str, expected_revision: int | None) -> tuple[models.Policy, ScopePolicy]:
    scope = scope_to_edit(actor, scope_name)
    models.Policy.objects.bulk_create([_unedited(scope)], ignore_conflicts=True)
    row = models.Policy.objects.select_for_update().get(scope=scope.name)
    if expected_revision not in (None, row.revision):
        raise StaleRevision(
            f"{scope.name} is at revision {row.revision}, not {expected_revision}. Read it again, then retry.",
            "stale_revision",
        )
    return row, _standing(actor, scope, row)


def _save(actor: Actor, row: models.Policy, before: ScopePolicy, after: ScopePolicy, comment: str) -> ScopePolicy:
    if after.snapshot == before.snapshot:
        return before
    row.revision += 1
    row.values, row.locked = after.own.values, after.own.locked
    row.save()
    row.revisions.create(
        number=row.revision, author=actor.name, comment=comment, before=before.snapshot, after=after.snapshot
    )
    old, new = before.snapshot, after.snapshot
    details = "; ".join([*describe(old, new), comment]).strip("; ")
    audit.record(actor, "policy.change", row.scope, details, before=old, after=new, queue=after.scope.queue)
    if job := after.scope.job:
        set_policy(job.pk, row.values)
    wake_scheduler()
    return replace(after, revision=row.revision)
