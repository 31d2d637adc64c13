"""Asks before an action, and accepts a yes only for exactly what was shown.

A view describes the action as a `Question` on every request, and goes on only when `ask` returns nothing:

    if page := ask(request, Question("Delete queue etl?", "Delete", back, effects)):
        return page

A page that asks within its own form puts `token(request, *facts)` in a button named "confirmed", and checks it with
`is_confirmed(request, *facts)`. The facts are whatever was shown, and whatever would be saved.

A button that needs no question carries what its page showed as "seen", and its view calls `require_seen`.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare, salted_hmac
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.core.parsing.errors import Conflict

FIELD = "confirmed"

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True, slots=True)
class Link:
    text: str
    url: str


@dataclass(frozen=True, slots=True)
class Effect:
    """One thing that will happen, with links to what it will happen to."""

    text: str
    links: Sequence[Link] = ()
    is_binding: bool = True  # False for a figure that drifts by itself, such as the time of a last use


@dataclass(frozen=True, slots=True)
class Question:
    title: str
    button: str  # empty if the action is not possible; the effects then say why
    back: str  # where a no leads
    effects: Sequence[Effect] = ()
    fields: Mapping[str, str] = field(default_factory=dict)  # posted with a yes
    facts: object = None  # what else must not change, such as the row's id
    section: str = ""
    is_dangerous: bool = True
    is_pinned: bool = False  # the fields name all that a yes reaches, so it holds whatever changes; see `pinned`
    details: str = ""  # a template to show below the effects

    @property
    def shown(self) -> object:
        if self.is_pinned:
            return dict(self.fields)
        effects = [(each.text, [link.url for link in each.links]) for each in self.effects if each.is_binding]
        return self.title, effects, dict(self.fields), self.facts


def token(request: HttpRequest, *facts: object) -> str:
    """Stands for this user's yes to these facts. Those that JSON cannot hold count by their `repr`."""
    text = json.dumps([request.user.pk, facts], sort_keys=True, default=repr)
    return salted_hmac(__name__, text, algorithm="sha256").hexdigest()


def was_asked(request: HttpRequest) -> bool:
    """If so, and it is not confirmed, then something has changed since the question."""
    return FIELD in request.POST


def is_confirmed(request: HttpRequest, *facts: object) -> bool:
    return constant_time_compare(request.POST.get(FIELD, ""), token(request, *facts))


def ask(request: HttpRequest, question: Question, **context: object) -> HttpResponse | None:
    """The page that asks, or None once this very question has been answered with yes."""
    if question.button and is_confirmed(request, request.path, question.shown):
        return None
    return show(request, question, **context)


def show(request: HttpRequest, question: Question, **context: object) -> HttpResponse:
    """The context is for the question's `details`."""
    context |= {
        "section": question.section,
        "question": question,
        "token": token(request, request.path, question.shown),
        "has_changed": was_asked(request),
    }
    return render(request, "question.html", context)


def pinned(request: HttpRequest, *names: str) -> dict[str, str] | None:
    """The fields of a pinned question, if this is a yes to it."""
    fields = {name: request.POST.get(name, "") for name in names}
    return fields if is_confirmed(request, request.path, fields) else None


def question_page(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """A link may lead to it. A yes is checked and carried out in one transaction; see `locking`."""

    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponse:
        return (transaction.atomic(view) if was_asked(request) else view)(request, **arguments)

    return never_cache(require_http_methods(["GET", "HEAD", "POST"])(login_required(answer)))


def locking(request: HttpRequest, rows: QuerySet[Row]) -> QuerySet[Row]:
    """For a `question_page`: no edit can come between the check of a yes and the action."""
    return rows.select_for_update(no_key=True) if was_asked(request) else rows


def require_seen(request: HttpRequest, present: object, change: str, name: str = "seen") -> None:
    """Refuse a button whose page showed something else than `present`. `change` says what has happened."""
    if request.POST.get(name, str(present)) != str(present):
        raise Conflict(f"Nothing was done: {change} since the page was shown. This is how it stands now.", "stale")
