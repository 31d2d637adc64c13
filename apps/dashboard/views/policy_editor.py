"""One scope's policy: its form, what the form would do, and its revisions."""

import json
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.configuration.services import policies, rule_trial
from apps.configuration.services.preview import QUICK, preview
from apps.dashboard import confirmation
from apps.dashboard.curve import curve
from apps.dashboard.forms import rules as rule_rows
from apps.dashboard.forms.policies import PolicyForm, as_typed, lock_name
from apps.dashboard.harm import Harm, harm_of
from apps.dashboard.views.common import form_page, number
from apps.failures.queries.causes import draft_rule, visible_causes
from apps.policies.models import Revision
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, Conflict, FieldError, Invalid, quote
from controlplane.core.policy.diff import describe
from controlplane.core.policy.keys import KEYS, RULES, SECTIONS, Key
from controlplane.core.policy.rule_words import ACTION_WORDS, in_words

_REVISIONS_SHOWN = 30
_LEADING = ("Retries", "Backoff", "Failure limits", "Rules", "Scheduling backoff")


@form_page
def edit(request: HttpRequest, scope: str) -> HttpResponse:
    actor = actor_of(request)
    if request.method != "POST":
        return _opened(request, policies.read(actor, scope))
    policies.scope_to_edit(actor, scope)
    form = _sent(request, scope)
    if not form.is_valid() or form.others:
        return _page(request, form)
    if (harm := harm_of(form.standing, form.proposed)) and not harm.is_accepted(request):
        return _page(request, form, harm)
    try:
        saved = policies.change(actor, scope, form.change(), form.standing.revision)
    except (policies.StaleRevision, Invalid):  # this scope, or one above it, was changed a moment ago
        return _page(request, _sent(request, scope))
    if saved.revision == form.standing.revision:
        messages.info(request, "Nothing was changed.")
    else:
        messages.success(request, f"Saved as revision {saved.revision}.")
        for each in harm.effects if harm else ():
            messages.warning(request, each.text)
    return redirect("policy", scope)


@require_POST
@login_required
def effect(request: HttpRequest, scope: str) -> HttpResponse:
    """The side of the page that follows the form as it is typed. It writes nothing."""
    return render(request, "policies/effect.html", _effect(_sent(request, scope)))


@require_safe
@login_required
def try_rule(request: HttpRequest, scope: str) -> HttpResponse:
    standing, rows = policies.read(actor_of(request), scope), rule_rows.sent_rows(request.GET)
    try:
        context: dict[str, Any] = {"trial": rule_trial.try_rule(standing, rule_rows.as_rule(rows[0]) if rows else {})}
    except Invalid as invalid:
        context = {"errors": invalid.errors}
    return render(request, "policies/trial.html", context)


@require_POST
@login_required
def roll_back(request: HttpRequest, scope: str) -> HttpResponse:
    """One that would undo an unseen revision, or do harm, is put in the form instead."""
    actor, wanted = actor_of(request), {"revision": request.POST.get("revision")}
    policies.scope_to_edit(actor, scope)
    try:
        standing = policies.read(actor, scope)
        earlier, comment = policies.propose_rollback(standing, wanted)
        shown = request.POST.get("based_on", str(standing.revision))
        form = PolicyForm(as_typed(earlier.snapshot) | {"based_on": shown, "comment": comment}, standing=standing)
        if form.others:
            return _page(request, form)
        if harm := harm_of(standing, earlier):
            return _page(request, form, harm)
        saved = policies.roll_back(actor, scope, wanted, standing.revision)
    except (Invalid, Conflict, PermissionDenied) as error:
        messages.error(request, f"It cannot be rolled back. {error}")
    else:
        if changes := describe(standing.snapshot, saved.snapshot):
            messages.success(request, f"Rolled back; the policy is at revision {saved.revision}. {'; '.join(changes)}")
        else:
            messages.info(request, "Nothing was changed: the policy is already as it was then.")
    return redirect("policy", scope)


def _sent(request: HttpRequest, scope: str) -> PolicyForm:
    standing, data = policies.read(actor_of(request), scope), request.POST.copy()
    data[RULES] = rule_rows.from_rows(rule_rows.sent_rows(data), standing.own.values.get(RULES, ()))
    return PolicyForm(data, standing=standing)


def _opened(request: HttpRequest, standing: policies.ScopePolicy) -> HttpResponse:
    """The address may fill the form in: ?set=KEY=VALUE, ?rule=JSON, ?cause=ID for a rule, and ?why=TEXT."""
    form = PolicyForm(standing=standing)
    try:
        draft = _draft(request.GET, standing, number(request, "cause"))
    except (BadValue, Invalid) as error:
        messages.error(request, f"The form is not filled in, because the link is wrong. {error}")
        draft = {}
    if draft:
        form = PolicyForm(form.initial | draft | {"comment": request.GET.get("why", "")}, standing=standing)
    return _page(request, form, is_draft=bool(draft))


def _draft(query: QueryDict, standing: policies.ScopePolicy, cause: int | None) -> dict[str, str]:
    draft = {}
    for name, _, value in (pair.partition("=") for pair in query.getlist("set")):
        if name not in KEYS or name == RULES or not KEYS[name].fits(standing.scope.name):
            raise Invalid(FieldError("set", f"{quote(name)} cannot be set here."))
        draft[name] = value
    added = [values.mapping(values.load_json(text.encode())) for text in query.getlist("rule")]
    if cause is not None:
        added.append(draft_rule(find(visible_causes(standing.actor), id=cause), standing.actor.access()))
    own = standing.own.values.get(RULES, [])
    return draft | ({RULES: json.dumps([rule for rule in added if rule not in own] + own)} if added else {})


def _page(request: HttpRequest, form: PolicyForm, harm: Harm | None = None, is_draft: bool = False) -> HttpResponse:
    scope = form.standing.scope
    revisions = Revision.objects.filter(policy__scope=scope.name).order_by("-number")[:_REVISIONS_SHOWN]
    titles = [*_LEADING, *(title for title in SECTIONS if title not in _LEADING)]
    context = _effect(form, with_preview=not is_draft) | {  # a draft's preview follows the page, as for typing
        "section": "policies",
        "scope": scope,
        "title": scope.name.replace(":", " ", 1),
        "may_edit": form.standing.is_editable,
        "sections": [_section(form, title) for title in titles if SECTIONS[title][0].fits(scope.name)],
        "history": [(revision, describe(revision.before, revision.after)) for revision in revisions],
        "harm": harm,
        "answer": harm and harm.answer(request),
        "is_asked_again": confirmation.was_asked(request),
        "is_draft": is_draft,
        "rules": rule_rows.to_rows(form[RULES].value()),
        "actions": ACTION_WORDS,
    }
    return render(request, "policies/edit.html", context)


def _section(form: PolicyForm, title: str) -> dict[str, Any]:
    rows = [_row(form, key) for key in SECTIONS[title]]
    return {
        "title": title,
        "rows": rows,
        "is_open": title in _LEADING or any(row["is_changed"] or row["field"].errors for row in rows),
        "sets": [f"{row['key']} = {row['field'].value()}" for row in rows if row["is_set"] and row["key"] != RULES],
    }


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
        "is_changed": form.is_changed(key.name) or form.is_changed(lock_name(key.name)),
        "inherited": key.kind.write(inherited[key.name]).replace("[]", "none"),
        "inherited_rules": list(map(in_words, inherited[RULES])) if key.name == RULES else None,
        "source": inherited.sources[key.name],
        "locked_by": locked_by,
    }


def _effect(form: PolicyForm, with_preview: bool = True) -> dict[str, Any]:
    errors = [
        message if name not in KEYS else f"{name}: {message}"
        for name, listed in form.errors.items()
        for message in listed
    ]
    changes = describe(form.standing.snapshot, form.proposed.snapshot)
    return {
        "preview": preview(form.standing, form.proposed, timezone.now(), QUICK) if changes and with_preview else None,
        "form": form,
        "errors": errors,
        "proposed": form.proposed,
        "changes": changes,
        "curve": curve(form.proposed.effective, form.proposed.scope.has_celery_tasks()),
    }
