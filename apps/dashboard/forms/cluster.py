from contextlib import suppress
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone

from apps.accounts.models import Role, User
from apps.accounts.permissions import Actor
from apps.catalog.permissions import visible_apps
from apps.common.inputs import moment
from apps.dashboard.forms.base import ServiceForm
from apps.dashboard.forms.editing import EditForm
from apps.dashboard.forms.fields import choice, count, offer, text
from apps.queues.models import Queue
from apps.queues.services import state_of
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldError, Invalid

_LIMITS = ("max_running", "max_pending", "rate_limit")


class QueueForm(EditForm[Queue]):
    name = text("Name", "Dots make levels; missing parents are made.", "etl.nightly", required=True)
    state = choice("State", Queue.State.values, "A paused queue starts nothing; a closed one refuses jobs.")
    weight = text("Weight", "Its share of slots among its siblings.", "1")
    ordering = choice("Ordering", Queue.Ordering.values, "By priority and age, or the job with fewest running first.")
    max_running = count("Most running", "Attempts at once, with the queues below it.", "no limit")
    max_pending = count("Most waiting", "Past this many jobs, submissions are refused.", "no limit")
    rate_limit = count("Rate limit", "Starts, such as 10/s.", "no limit")

    def __init__(self, data: Any, row: Queue | None, actor: Actor) -> None:
        super().__init__(data, row, actor)
        self.fields["name"].disabled = row is not None

    def as_typed(self, row: Queue) -> dict[str, Any]:
        return state_of(row) | {"weight": f"{row.weight:.12g}"}

    def stored(self, row: Queue) -> dict[str, Any]:
        return state_of(row)

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data
        return typed | {"weight": typed["weight"] or 1} | {name: typed[name] or None for name in _LIMITS}


class TokenForm(ServiceForm):
    name = text("Name", "What it is for.", "nightly import")
    user = text("User", required=True)
    make_user = forms.BooleanField(
        label="Make this user", help_text="For a program's own account, with no password.", required=False
    )
    role = choice("Role", ())
    apps = text("Apps", "Hold the token to these; by default all.")
    expires = text("Expires after", "By default never.", "90d")

    shown_at = {f"--{name}": name for name in ("name", "user", "role", "apps", "expires")}

    def __init__(self, data: Any, actor: Actor) -> None:
        roles = [role.value for role in Role if actor.has_anywhere(role)]
        super().__init__(data, initial={"user": actor.name, "role": roles[:3][-1]})
        self._actor = actor
        offer(self.fields["role"], roles)
        if not actor.has(Role.ADMIN):
            self.fields["user"].disabled = True
            del self.fields["make_user"]

    def clean(self) -> None:
        typed = self.cleaned_data
        if "user" in typed and not typed.get("make_user", True):
            known = set(User.objects.values_list("username", flat=True))
            self.refuse_unknown("user", "user", [typed["user"]], known, "If they are new, tick the box below.")
        if values.is_numeral(expires := typed.get("expires", "")):
            self.add_error("expires", f"Give a unit, such as {expires}d for days or {expires}h for hours.")
        if "apps" in typed:
            known = set(visible_apps(self._actor).values_list("name", flat=True))
            self.refuse_unknown("apps", "app", self.names("apps"), known)


def read_drain(data: QueryDict) -> dict[str, Any]:
    """A program may mean "now" by a past time. A person has more likely mistaken the date or the time zone.

    Nor does a person mean seconds by a bare number.
    """
    typed = data.get("deadline", "").strip()
    if values.is_numeral(typed) and float(typed):
        raise Invalid(FieldError("", f"Not drained: give the deadline a unit, such as {typed}m for minutes."))
    with suppress(BadValue):  # a duration
        if (deadline := moment(typed)) < timezone.now():
            advice = "Give a later time, a duration such as 10m, or 0s to stop its attempts now."
            raise Invalid(
                FieldError("", f"Not drained: the deadline, {deadline:%Y-%m-%d %H:%M} UTC, has passed. {advice}")
            )
    return {"deadline": typed or None}
