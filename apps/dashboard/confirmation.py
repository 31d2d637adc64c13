"""Asks before an action, and accepts a yes only for exactly what was shown.

A view describes the action as a `Question` on every request, and goes on only when `ask` returns nothing:

    if page := ask(request, Question("Delete queue etl?", "Delete", back, effects)):
        return page

A page that asks within its own form puts `token(request, *facts)` in a button named "confirmed", and checks it with
`is_confirmed(request, *facts)`. The facts are whatever was shown, and whatever would be saved.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare, salted_hmac

FIELD = "confirmed"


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

    @property
    def shown(self) -> object:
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


def ask(request: HttpRequest, question: Question) -> HttpResponse | None:
    """The page that asks, or None once this very question has been answered with yes."""
    if question.button and is_confirmed(request, request.path, question.shown):
        return None
    context = {
        "section": question.section,
        "question": question,
        "token": token(request, request.path, question.shown),
        "has_changed": was_asked(request),
    }
    return render(request, "question.html", context)
