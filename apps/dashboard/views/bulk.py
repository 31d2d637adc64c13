"""An action on many jobs: the question, and the report of what was done."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from apps.accounts.permissions import Actor, actor_of
from apps.catalog.permissions import visible_apps
from apps.common.inputs import moment
from apps.dashboard import links
from apps.dashboard.confirmation import Effect, Link, Question, pinned, show
from apps.dashboard.views.common import showing_refusals
from apps.jobs.models import BulkAction, Job, State
from apps.jobs.queries.bulk_summary import format_held, summary_of
from apps.jobs.services import bulk_actions, bulk_selection
from apps.jobs.services.bulk_selection import Preview, Selection
from apps.monitoring.queries import unknown_names
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import FieldErrors
from controlplane.core.parsing.units import format_count

# By button: the question, and why a job that matches may be left alone.
_WORDS = {
    "cancel": ("Cancel {}", "ended already"),
    "retry": ("Retry {}", "not failed or been cancelled"),
    "retry-latest": ("Retry {} with the latest version", "not failed or been cancelled"),
    "run-now": ("Run {} now", "no timed wait to end"),
    "use-latest": ("Move {} to the latest version", "started or ended, or the latest version already"),
}
_MOST_NAMED = 5


@require_POST
@login_required
def act(request: HttpRequest) -> HttpResponse:
    """On the rows that are ticked or, after a question, on all that match."""
    verb, back = request.POST.get("action", ""), reverse("jobs", query=request.GET)
    filters = {name: own for name, own in request.GET.lists() if name != "before" and any(map(str.strip, own))}
    if request.POST.get("scope") == "matching" or "wanted" in request.POST:
        return ask_and_act(request, verb, filters, back)
    with showing_refusals(request):
        if request.POST.getlist("job"):
            ids, shown_at = _ticked(request)
            wanted = _wanted(verb, filters | {"id": ids})
            report(request, bulk_actions.start(actor_of(request), wanted, Selection.of(ids, shown_at)))
        else:
            messages.warning(request, "Tick some jobs first, or choose all that match.")
    return redirect(back)


def _ticked(request: HttpRequest) -> tuple[list[int], datetime]:
    errors = FieldErrors()
    with errors.at("job"):
        ids = sorted({values.integer(text, 1, 2**62) for text in request.POST.getlist("job")})
    with errors.at("shown_at"):
        shown_at = moment(given) if (given := request.POST.get("shown_at")) else timezone.now()
    errors.raise_any()
    return ids, shown_at


def _wanted(verb: str, filters: Mapping[str, Any]) -> dict[str, Any]:
    return ({"action": "retry", "latest": True} if verb == "retry-latest" else {"action": verb}) | {"filter": filters}


def ask_and_act(
    request: HttpRequest, verb: str, filters: Mapping[str, Any], back: str, section: str = "jobs", about: str = ""
) -> HttpResponse:
    """A yes carries the jobs that were counted, so it holds while others come and go. `about` describes the filter."""
    actor = actor_of(request)
    with showing_refusals(request):
        if answer := pinned(request, "action", "wanted"):
            report(request, bulk_actions.start(actor, json.loads(answer["wanted"])))
            return redirect(back)
        found = bulk_selection.preview(actor, wanted := _wanted(verb, filters))
        verb = verb.strip().lower().replace("_", "-")  # as the preview has read it
        deed = _WORDS[verb][0].format(format_count(found.count, "job") if found.count else "no jobs")
        question = Question(
            f"{deed}?" if found.count else "There is nothing to do",
            deed * bool(found.count),
            back,
            [
                Effect(about or _format_filter(filters), [links.to_jobs("Show what matches", **filters)]),
                *_effects(actor, verb, found),
            ],
            {"action": verb, "wanted": json.dumps(wanted | {"selection": found.selection})},
            section=section,
            is_dangerous=verb == "cancel",
            is_pinned=True,
            details="jobs/counted.html" * bool(found.count),
        )
        newest = Job.objects.filter(id__in=found.newest).only("name", "app", "state", "queue", "is_stopping")
        return show(request, question, jobs=newest.order_by("-id"), more=found.count - len(found.newest))
    return redirect(back)


def _format_filter(filters: Mapping[str, Any]) -> str:
    if not filters:
        return "No filter is set, so this concerns every job that you may act on."
    terms = [" ".join(own) if name == "q" else f"{name}:{','.join(own)}" for name, own in filters.items()]
    return f"This concerns the jobs that match {' and '.join(terms)}."


def _effects(actor: Actor, verb: str, found: Preview) -> Iterator[Effect]:
    if not (found.count or found.left_alone):
        yield Effect("No job matches that you may act on.")
    for name in unknown_names.in_job_query(actor, found.query, bool(found.count or found.left_alone)):
        yield Effect(str(name))
    if len(found.states) > 1 or State.RUNNING in found.states:
        running = found.states[State.RUNNING] * (verb == "cancel")
        stopped = f" The programs of {format_count(running, 'running job')} will be stopped." * bool(running)
        yield Effect(f"By state: {_format_states(found.states)}.{stopped}")
    if verb.endswith("latest"):
        apps = (
            visible_apps(actor).filter(name__in=found.apps).order_by("name").values_list("name", "definition__number")
        )
        for app, number in apps[:_MOST_NAMED]:
            link = Link("What has changed", reverse("app-versions", args=[app]))
            yield Effect(f"{format_count(found.apps[app], 'job')} of {app} will have version {number}.", [link])
    if others := found.left_alone.total():
        who = f"{format_count(others, 'job')} {'has' if others == 1 else 'have'}"
        yield Effect(f"{who} {_WORDS[verb][1]}, and will be left alone: {_format_states(found.left_alone)}.")
    if held := format_held(found.held, "will still be held", "will still be held"):
        yield Effect(held, [links.to("queue", name) for name in sorted(found.held) if actor.access().has_queue(name)])


def _format_states(counts: Counter[str]) -> str:
    return ", ".join(
        f"{counts[state]:,} {'in ' * (state == State.BACKOFF)}{state}" for state in State.values if counts[state]
    )


def report(request: HttpRequest, action: BulkAction) -> None:
    if not action.finished_at:
        messages.info(request, f"{summary_of(action)} The job list shows how far it is.")
    else:
        is_whole = action.done and not action.held and all(each["code"] == action.ALREADY for each in action.skips)
        messages.add_message(request, messages.SUCCESS if is_whole else messages.WARNING, summary_of(action))
