"""Deleting, archiving and revoking. Each first says what will follow, and asks."""

from collections.abc import Callable
from functools import partial

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.text import capfirst
from django.views.decorators.http import require_POST

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_of
from apps.accounts.queries import visible_teams
from apps.accounts.services import tokens
from apps.catalog import services as catalog
from apps.catalog.models import AD_HOC, App
from apps.common.lookups import find
from apps.configuration.services import app_uses, policies, queue_removal, teams, workflow_removal
from apps.dashboard import links
from apps.dashboard.confirmation import Effect, Question, ask, locking, question_page, was_asked
from apps.dashboard.views.common import report_switch, showing_refusals
from apps.jobs.models import UNFINISHED
from apps.jobs.services.operations import visible_jobs
from apps.queues import services as queues
from apps.queues.queries import visible_queues
from apps.schedules.services import editing as schedules
from apps.schedules.services.roles import find_own
from apps.webhooks.services import editing as notifications
from apps.workflows.models import Run
from apps.workflows.queries.runs import queues_of_workflow, visible_runs, visible_workflows
from controlplane.core.parsing.units import format_count, format_duration

_FINAL = Effect("This cannot be undone.")
_MOST_LINKS = 20


def _on_yes(request: HttpRequest, question: Question, action: Callable[[], object], done: str) -> HttpResponse:
    """Ask, act, and go to the list of the question's section."""
    if page := ask(request, question):
        return page
    with showing_refusals(request):
        action()
        messages.success(request, done)
    return redirect(question.section)


@question_page
def delete_queue(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    actor.require_anywhere(Role.OPERATOR, "delete a queue")
    queue, back = find(locking(request, visible_queues(actor)), name=name), reverse("queue", args=[name])
    actor.require(Role.OPERATOR, "delete a queue", queue=name)
    if uses := queue_removal.obstacles(actor, name):
        reasons = [_obstacle(actor, use) for use in uses]
        question = Question(f"Queue {name} cannot be deleted", "", back, reasons, section="queues")
    else:
        policy = policies.read(actor, f"queue:{name}").own.values
        effects = [
            Effect("Submissions to it will be refused."),
            Effect("Its finished jobs stay, but cannot be retried unless the queue is made again."),
            *[Effect(f"Its policy is emptied: {', '.join(sorted(policy))}.")] * bool(policy),
        ]
        facts = [queues.state_of(queue), policy]
        question = Question(f"Delete queue {name}?", "Delete", back, effects, facts=facts, section="queues")
    return _on_yes(request, question, partial(queue_removal.delete_queue, actor, name), f"Deleted queue {name}.")


def _obstacle(actor: Actor, use: queue_removal.Use) -> Effect:
    sentence, may_open = f"{capfirst(use.phrase)}.", use.kind != "team" or actor.has(Role.ADMIN)
    return Effect("", [links.to(use.kind, use.key, sentence)]) if use.key and may_open else Effect(sentence)


@question_page
def delete_schedule(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    schedule = find_own(actor, name, "delete a schedule", lock=was_asked(request))
    work = f"start workflow {schedule.workflow_id}" if schedule.workflow_id else f"submit app {schedule.job['app']}"
    effects = [Effect(f"It will no longer {work}. Its times are: {schedule.in_words}, in {schedule.timezone}.")]
    if going := visible_jobs(actor).filter(schedule=name, schedule__gt="", state__in=UNFINISHED).count():
        link = links.to_jobs("Show them", schedule=name, state=",".join(UNFINISHED))
        effects.append(Effect(f"{format_count(going, 'unfinished job')} of it will go on.", [link], is_binding=False))
    effects.append(Effect("This cannot be undone. To stop it for a while, pause it instead."))
    back, facts = reverse("schedule", args=[name]), schedule.definition
    question = Question(f"Delete schedule {name}?", "Delete", back, effects, {}, facts, "schedules")
    return _on_yes(request, question, partial(schedules.delete_schedule, actor, name), f"Deleted schedule {name}.")


@question_page
def delete_workflow(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    workflow, back = find(locking(request, visible_workflows(actor)), name=name), reverse("workflow-edit", args=[name])
    actor.require_on_all(Role.OPERATOR, "delete a workflow", queues_of_workflow(workflow))
    if users := workflow_removal.schedules_of(workflow):
        reason = Effect("Change or delete the schedules that start it first.", links.to_each("schedule", users))
        question = Question(f"Workflow {name} cannot be deleted", "", back, [reason], section="workflows")
    else:
        going = visible_runs(actor).filter(workflow=name, state=Run.State.RUNNING).count()
        effects = [
            Effect(f"Its definition, of {format_count(len(workflow.steps), 'step')}, is deleted. Its runs stay."),
            *[Effect(f"{format_count(going, 'unfinished run')} will go on.", is_binding=False)] * bool(going),
            _FINAL,
        ]
        facts = [workflow.updated_at, workflow.steps]
        question = Question(f"Delete workflow {name}?", "Delete", back, effects, facts=facts, section="workflows")
    return _on_yes(
        request, question, partial(workflow_removal.delete_workflow, actor, name), f"Deleted workflow {name}."
    )


@question_page
def delete_team(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    actor.require(Role.ADMIN, "delete a team")
    team = find(locking(request, visible_teams(actor)), name=name)
    members = sorted({*team.members, *team.sign_on_members})
    roles = ", ".join(f"{grant['role']} on {grant['queue']}" for grant in team.roles)
    effects = [
        Effect(
            f"{format_count(len(members), 'member')} will lose what it gives: {roles or 'no role'}.",
            links.to_each("user", members[:_MOST_LINKS]),
        ),
        *[Effect("An app whose queue no other team has a role on becomes shared with all teams.")] * bool(roles),
        _FINAL,
    ]
    back = reverse("team", args=[name])
    question = Question(f"Delete team {name}?", "Delete", back, effects, {}, [team.pk, members], "teams")
    return _on_yes(request, question, partial(teams.delete_team, actor, name), f"Deleted team {name}.")


@question_page
def delete_notification(request: HttpRequest, pk: str) -> HttpResponse:
    visible = notifications.visible_notifications(actor := actor_of(request))
    stored = find(locking(request, visible), "notification", id=int(pk))
    unsent = stored.deliveries.filter(next_at__isnull=False).count()
    effects = [
        Effect(f"{stored.address} will no longer hear of {', '.join(stored.events) or 'any event'}."),
        Effect(f"Its record of deliveries is deleted, with {unsent:,} not sent yet.", is_binding=False),
        Effect("This cannot be undone. To silence it for a while, turn it off instead."),
    ]
    back = reverse("notification", args=[pk])
    question = Question(f"Delete {stored.title}?", "Delete", back, effects, section="notifications")
    return _on_yes(
        request, question, partial(notifications.delete, actor, visible, stored.pk), f"Deleted {stored.title}."
    )


@question_page
def revoke_token(request: HttpRequest, token_id: str) -> HttpResponse:
    actor = actor_of(request)
    token = find(tokens.visible_tokens(actor), id=int(token_id))
    title, use = f"{token.name} ({token})" if token.name else str(token), "No use of it has been seen."
    if token.last_used_at:
        idle = round((timezone.now() - token.last_used_at).total_seconds())
        use = f"It was last seen in use {format_duration(idle)} ago."
    effects = [
        Effect(f"Programs that use it to act as {token.user}, with the {token.role} role, are refused at once."),
        Effect(use, is_binding=False),
        _FINAL,
    ]
    question = Question(f"Revoke token {title}?", "Revoke", reverse("tokens"), effects, section="tokens")
    return _on_yes(request, question, partial(tokens.revoke_token, actor, token.pk), f"Revoked token {title}.")


@question_page
def archive_app(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    actor.require(Role.ADMIN, "archive an app", name)
    if (app := find(locking(request, App.objects.exclude(name=AD_HOC)), name=name)).archived:
        messages.info(request, f"App {name} was archived already.")
        return redirect("apps")
    uses, effects = app_uses.uses_of(name), [Effect("It will take no new jobs. Those that it has go on.")]
    if app.definition.parsed.celery_task:
        effects.append(Effect("Each new message for its task will become a failed job, which a retry by hand can run."))
    for kind, names, fate in (("schedule", uses.schedules, "every time"), ("workflow", uses.workflows, "at its step")):
        if names:
            text = f"{format_count(len(names), kind)} that {'use' if names[1:] else 'uses'} it will fail {fate}."
            effects.append(Effect(text, links.to_each(kind, names[:_MOST_LINKS])))
    if runs := list(uses.runs):
        text = f"{format_count(len(runs), 'run')} under way will fail at its step."
        effects.append(Effect(text, [links.to("run", run) for run in runs[:_MOST_LINKS]], is_binding=False))
    back, facts = reverse("app", args=[name]), [uses.schedules, uses.workflows]
    question = Question(f"Archive app {name}?", "Archive", back, effects, {}, facts, "apps")
    return _on_yes(
        request, question, partial(catalog.change_app, actor, name, {"archived": True}), f"Archived app {name}."
    )


@require_POST
@login_required
def unarchive_app(request: HttpRequest, name: str) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "change an app", name)
    was_archived = find(App.objects.exclude(name=AD_HOC), name=name).archived
    with showing_refusals(request):
        catalog.change_app(actor_of(request), name, {"archived": False})
        report_switch(request, was_archived, f"App {name} takes jobs again.", f"App {name} was not archived.")
    return redirect("apps")
