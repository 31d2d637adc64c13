"""Users, for admins, and everyone's own account. A new password is in one answer only: never in a session or a URL."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Team, User
from apps.accounts.permissions import Actor, actor_of
from apps.accounts.services import passwords, users
from apps.common.lookups import find
from apps.dashboard.confirmation import ask
from apps.dashboard.forms.users import PasswordForm, UserForm
from apps.dashboard.user_questions import question_about
from apps.dashboard.views.common import PAGE, form_page, posted, showing_refusals
from apps.dashboard.views.saving import save
from controlplane.core.parsing.values import storable

_CHANGES = {  # each with what to say afterwards, and what to say if it was so already
    "deactivate": (
        {"active": False},
        "{} is deactivated. Their sessions have ended, and their tokens do not work.",
        "{} was deactivated already.",
    ),
    "activate": ({"active": True}, "{} can sign in again, and their tokens work.", "{} was active already."),
    "remove-password": ({"has_password": False}, "{} has no password any more.", "{} had no password."),
}


@require_safe
@login_required
def user_list(request: HttpRequest) -> HttpResponse:
    sought, after = (storable(request.GET.get(name, "")).strip()[:255] for name in ("q", "after"))
    matching = Q(username__icontains=sought) | Q(email__icontains=sought) | Q(subject=sought)
    found = list(
        users.visible_users(actor_of(request)).filter(matching, username__gt=after).order_by("username")[: PAGE + 1]
    )
    context = {"section": "users", "people": found[:PAGE], "last": found[PAGE - 1].username if found[PAGE:] else ""}
    return render(request, "users/list.html", context | {"passwords": settings.PASSWORDS})


@never_cache
@form_page
def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    actor = actor_of(request)
    visible = users.visible_users(actor)
    person = find(visible, username=name) if name else None
    form, password = UserForm(posted(request), person, actor), None

    def create(actor: Actor, body: object) -> User:
        nonlocal password
        made, password = users.create_user(actor, body)
        return made

    if saved := save(request, form, "user", create, users.change_user, name):
        if password:
            return _show_password(request, saved, password)
        return redirect("users" if saved != actor.user or saved.is_superuser else "overview")
    context = {"section": "users", "form": form, "person": person, "passwords": settings.PASSWORDS}
    return render(request, "users/edit.html", context)


@never_cache
@require_POST
@login_required
def act(request: HttpRequest, name: str) -> HttpResponse:
    actor, action = actor_of(request), request.POST.get("action", "")
    person = find(users.visible_users(actor), username=name)
    change, done, already = _CHANGES.get(action, ({}, "", ""))
    is_so = {"deactivate": not person.is_active, "activate": person.is_active}
    if is_so.get(action) or (action == "remove-password" and not person.has_usable_password()):
        messages.info(request, already.format(name))
        return redirect("user", name)
    if (question := question_about(person, action, actor)) and (page := ask(request, question)):
        return page
    with showing_refusals(request):
        if action == "reset-password":
            return _show_password(request, *passwords.reset(actor, name, {}, request))
        if action == "delete":
            users.delete_user(actor, name)
            messages.success(request, f"Deleted {name}.")
            return redirect("users")
        if change:
            users.change_user(actor, name, change)
            messages.success(request, done.format(name))
    return redirect("user", name)


def _show_password(request: HttpRequest, person: User, password: str) -> HttpResponse:
    return render(request, "users/password.html", {"section": "users", "person": person, "password": password})


@never_cache
@form_page
def account(request: HttpRequest) -> HttpResponse:
    actor, form = actor_of(request), PasswordForm(posted(request))
    if form.is_valid():
        with form.showing_errors():
            passwords.change_own(actor, actor.name, form.body(), request)
            messages.success(request, "Your password is changed, and your other sessions have ended.")
            return redirect("account")
    teams = Team.objects.filter(memberships__user=actor.user).distinct().order_by("name").prefetch_related("grants")
    return render(request, "users/account.html", {"form": form, "teams": teams, "passwords": settings.PASSWORDS})
