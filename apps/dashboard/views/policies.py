from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from apps.accounts.permissions import actor_of
from apps.catalog.permissions import visible_apps
from apps.common.lookups import find
from apps.configuration.queries import scopes_with_celery_tasks
from apps.configuration.services import policies
from apps.configuration.services.preview import QUICK, preview, rehearsal
from apps.configuration.services.preview_present import PresentEffect
from apps.dashboard.curve import curve
from apps.dashboard.forms.base import rows_of
from apps.dashboard.forms.policies import PolicyForm, as_typed, lock_name
from apps.dashboard.forms.rules import from_rows, to_rows
from apps.dashboard.views.common import number
from apps.failures.queries.causes import draft_rule, visible_causes
from apps.policies.models import Policy, Revision
from apps.queues.queries import queue_names
from controlplane.core.failures.retry import describe_policy
from controlplane.core.parsing.errors import Conflict, Invalid
from controlplane.core.policy import rules
from controlplane.core.policy.diff import describe
from controlplane.core.policy.keys import KEYS, RULES, SECTIONS, Key
from controlplane.core.policy.resolution import GLOBAL, Layer, resolve, scopes_for

_REVISIONS_SHOWN = 30


@require_safe
@login_required
def policy_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    layers = {row.scope: row.layer for row in Policy.objects.exclude(scope__startswith="job:")}
    apps = visible_apps(actor).filter(archived=False).select_related("definition").order_by("name")
    with_celery = scopes_with_celery_tasks(apps)

    def row(name: str, scopes: list[str]) -> dict[str, Any]:
        own = layers.get(scopes[-1], Layer(scopes[-1]))
        policy = resolve(layers[scope] for scope in scopes if scope in layers)
        return {
            "name": name,
            "scope": own.scope,
            "summary": describe_policy(policy, own.scope in with_celery),
            "sets": [f"{key} = {KEYS[key].kind.brief(own.values[key])}" for key in KEYS if key in own.values],
            "locked": own.locked,
        }

    groups = {
        "Everywhere": [row("global", [GLOBAL])],
        "Queues": [row(name, scopes_for(name)) for name in queue_names(actor)],
        "Apps": [row(app.name, scopes_for(app.definition.parsed.queue, app.name)) for app in apps],
    }
    return render(request, "policies/list.html", {"section": "policies", "groups": groups})


@require_http_methods(["GET", "HEAD", "POST"])
@login_required
def edit(request: HttpRequest, scope: str) -> HttpResponse:
    actor = actor_of(request)
    if request.method != "POST":
        return _page(request, _opened(request, policies.read(actor, scope)))
    policies.scope_to_edit(actor, scope)
    form = PolicyForm(_posted(request), standing=policies.read(actor, scope))
    if form.is_valid():
        if not form.is_stale and "confirmed" not in request.POST:
            harm = rehearsal(form.standing, form.proposed, timezone.now())
            if harm.jobs_failing or harm.tasks_failing:
                return _page(request, form, harm=harm)
        try:
            saved = policies.change(actor, scope, form.change(), form.cleaned_data["based_on"])
        except (policies.StaleRevision, Invalid):  # this scope, or one above it, was changed a moment ago
            form = PolicyForm(_posted(request), standing=policies.read(actor, scope))
            form.full_clean()
        else:
            changed = saved.revision != form.standing.revision
            messages.success(request, f"Saved as revision {saved.revision}." if changed else "Nothing was changed.")
            return redirect("policy", scope)
    if form.is_stale:
        return _page(request, form.rebased(), others_since=form.cleaned_data["based_on"])
    return _page(request, form)


@require_POST
@login_required
def effect(request: HttpRequest, scope: str) -> HttpResponse:
    """The side of the page that follows the form as it is typed. It writes nothing."""
    form = PolicyForm(_posted(request), standing=policies.read(actor_of(request), scope))
    return render(request, "policies/effect.html", _effect(form))


@require_POST
@login_required
def roll_back(request: HttpRequest, scope: str) -> HttpResponse:
    actor, wanted = actor_of(request), {"revision": request.POST.get("revision")}
    policies.scope_to_edit(actor, scope)
    try:
        standing = policies.read(actor, scope)
        earlier, comment = policies.propose_rollback(standing, wanted)
        harm = rehearsal(standing, earlier, timezone.now())
        if harm.jobs_failing or harm.tasks_failing:
            typed = as_typed(earlier.snapshot) | {"based_on": standing.revision, "comment": comment}
            return _page(request, PolicyForm(typed, standing=standing), harm=harm)
        saved = policies.roll_back(actor, scope, wanted)
    except (Invalid, Conflict, PermissionDenied) as error:
        messages.error(request, f"It cannot be rolled back. {error}")
    else:
        messages.success(request, f"Rolled back; the policy is at revision {saved.revision}.")
    return redirect("policy", scope)


def _posted(request: HttpRequest) -> QueryDict:
    data = request.POST.copy()
    data[RULES] = from_rows(rows_of(data, "rule", rules.FIELDS))
    return data


def _opened(request: HttpRequest, standing: policies.ScopePolicy) -> PolicyForm:
    """With ?cause=ID, the form holds a rule for that cause, not yet saved."""
    form = PolicyForm(standing=standing)
    if (cause := number(request, "cause")) is None:
        return form
    rule = draft_rule(find(visible_causes(standing.actor), id=cause), standing.actor.access())
    drafted = [rule, *standing.own.values.get(RULES, ())]
    messages.info(request, "A rule for that cause is drafted under Rules. Check its action, and save.")
    return PolicyForm(form.initial | {RULES: KEYS[RULES].kind.write(drafted)}, standing=standing)


def _page(
    request: HttpRequest, form: PolicyForm, others_since: int | None = None, harm: PresentEffect | None = None
) -> HttpResponse:
    scope = form.standing.scope
    revisions = Revision.objects.filter(policy__scope=scope.name).order_by("-number")[:_REVISIONS_SHOWN]
    history = [(revision, describe(revision.before, revision.after)) for revision in revisions]
    context = _effect(form) | {
        "section": "policies",
        "scope": scope,
        "title": scope.name.replace(":", " ", 1),
        "may_edit": form.standing.is_editable,
        "sections": {
            title: [_row(form, key) for key in keys] for title, keys in SECTIONS.items() if keys[0].fits(scope.name)
        },
        "history": history,
        "harm": harm,
        "rules": to_rows(form[RULES].value()),
        "actions": rules.ACTIONS,
        "others": [entry for entry in history if others_since is not None and entry[0].number > others_since],
    }
    return render(request, "policies/edit.html", context)


def _row(form: PolicyForm, key: Key) -> dict[str, Any]:
    inherited, own = form.standing.inherited, form.standing.own
    locked_by = inherited.locks.get(key.name)
    # A value or lock that was here before the lock above stays editable, so that it can be cleared.
    if locked_by and not form[key.name].value():
        form.fields[key.name].widget.attrs["disabled"] = True
    may_lock = not form.standing.scope.job and (not locked_by or key.name in own.locked)
    return {
        "key": key.name,
        "field": form[key.name],
        "lock": form[lock_name(key.name)] if may_lock else None,
        "is_set": key.name in own.values,
        "inherited": key.kind.write(inherited[key.name]).replace("[]", "none"),
        "inherited_rules": [rules.title(rule) for rule in inherited[RULES]] if key.name == RULES else None,
        "source": inherited.sources[key.name],
        "locked_by": locked_by,
    }


def _effect(form: PolicyForm) -> dict[str, Any]:
    errors = [
        message if name not in KEYS else f"{name}: {message}"
        for name, listed in form.errors.items()
        for message in listed
    ]
    changes = describe(form.standing.snapshot, form.proposed.snapshot)
    return {
        "preview": preview(form.standing, form.proposed, timezone.now(), QUICK) if changes else None,
        "form": form,
        "errors": errors,
        "proposed": form.proposed,
        "changes": changes,
        "curve": curve(form.proposed.effective, form.proposed.scope.has_celery_tasks()),
    }
