"""A queue's or an app's figures, for REST and the pages alike."""

from collections.abc import Mapping
from typing import Any

from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.queues.models import Queue
from apps.trends.queries.changes import changes
from apps.trends.queries.demo import demo_until
from apps.trends.queries.selection import Subject
from apps.trends.queries.series import trend
from apps.trends.serializers import read_period


def subject_of(actor: Actor, row: Queue | App) -> Subject:
    """`row` is one that the actor may see. A queue's figures cover every app, which some tokens may not see."""
    if isinstance(row, App):
        return Subject("app", row.name, actor.access())
    actor.require(Role.VIEWER, "read a queue's figures", queue=row.name)
    return Subject("queue", row.name, actor.access())


def report(actor: Actor, row: Queue | App, query: Mapping[str, str]) -> dict[str, Any]:
    subject, period = subject_of(actor, row), read_period(query, timezone.now())
    steps, total = trend(subject, period)
    about = {"since": period.start, "until": period.end, "step_seconds": period.step}
    marks = {"changes": changes(subject.access, period, subject), "demo_until": demo_until(subject.access)}
    return about | marks | {"total": total, "results": steps}
