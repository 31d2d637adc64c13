"""Saving a form."""

import secrets
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest

from apps.accounts.permissions import Actor
from apps.dashboard.forms.editing import EditForm, M

_REMEMBERED = 50


def save(
    request: HttpRequest,
    form: EditForm[M],
    noun: str,
    create: Callable[[Actor, Any], M],
    change: Callable[[Actor, Any, Any], M],
    key: object,
) -> M | None:
    """What was saved, or None if the form has something to say. `change` is given `key` to find the row by."""
    if not form.is_valid():
        return None
    with form.showing_errors():
        if form.row is None:
            saved = create(form.actor, form.body())
        else:
            with transaction.atomic():
                if (changes := form.changes()) is None:
                    return None
                if not changes:
                    messages.info(request, "Nothing was changed.")
                    return form.row
                saved = change(form.actor, key, changes)
        messages.success(request, f"Saved {noun} {getattr(saved, 'title', saved)}.")
        if form.kept:
            messages.info(request, f"What someone else changed meanwhile is kept: {', '.join(form.kept)}.")
        return saved
    return None


def new_key(request: HttpRequest) -> str:
    """For a form whose answer holds a secret. It cannot redirect, so a reload sends it again."""
    return key if (key := request.POST.get("once", "")) and not is_repeat(request) else secrets.token_hex(8)


def is_repeat(request: HttpRequest) -> bool:
    return request.POST.get("once") in request.session.get("forms_sent", ())


def note_sent(request: HttpRequest) -> None:
    if key := request.POST.get("once"):
        request.session["forms_sent"] = [*request.session.get("forms_sent", ()), key[:64]][-_REMEMBERED:]
