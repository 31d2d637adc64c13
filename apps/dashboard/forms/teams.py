from typing import Any

from django import forms

from apps.accounts.models import Team, User
from apps.accounts.permissions import Actor
from apps.configuration.services.teams import definition_of
from apps.dashboard.forms.editing import EditForm
from apps.dashboard.forms.fields import Rows, text


class TeamForm(EditForm[Team]):
    tables = {"grants": "Row"}
    lists = {"members": "", "grants": "queue"}

    name = text("Name", "", "ml", required=True)
    members = text("Members", "User names, with spaces between.", "ana ben", 3)
    make_users = forms.BooleanField(
        label="Make the users that are new", help_text="As members, with no password.", required=False
    )
    grant = Rows("queue", "role", menus=["role"])

    def __init__(self, data: Any, row: Team | None, actor: Actor) -> None:
        super().__init__(data, row, actor)
        self.fields["name"].disabled = row is not None
        self.fields["grant"].initial = [{}]

    def as_typed(self, row: Team) -> dict[str, Any]:
        return {"name": row.name, "members": " ".join(row.members), "grant": row.roles}

    def stored(self, row: Team) -> dict[str, Any]:
        return definition_of(row) | {"name": row.name}

    def clean(self) -> None:
        if "members" in self.cleaned_data and not self.cleaned_data["make_users"]:
            known = set(User.objects.values_list("username", flat=True))
            self.refuse_unknown("members", "user", self.names("members"), known, "If they are new, tick the box below.")

    def body(self) -> dict[str, Any]:
        return {
            "name": self.cleaned_data["name"],
            "members": self.names("members"),
            "grants": self.cleaned_data["grant"],
        }
