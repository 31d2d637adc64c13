from typing import Any

from django import forms
from django.conf import settings

from apps.accounts.models import Role, Team, User
from apps.accounts.permissions import Actor
from apps.accounts.services import user_changes
from apps.dashboard.forms.base import ServiceForm
from apps.dashboard.forms.editing import EditForm
from apps.dashboard.forms.fields import choice, offer, text


class UserForm(EditForm[User]):
    lists = {"teams": ""}

    name = text("Name", "What they sign in with.", required=True)
    role = choice("Role", Role.values, "On the whole cluster. A member has only what their teams give.")
    email = text("E-mail", "Optional, to tell people apart.")
    subject = text("Sign-on subject", "Their id at the provider, which links this account to it.")
    teams = forms.MultipleChoiceField(label="Teams", widget=forms.CheckboxSelectMultiple, required=False)

    def __init__(self, data: Any, row: User | None, actor: Actor) -> None:
        super().__init__(data, row, actor)
        teams = list(Team.objects.order_by("name").values_list("name", flat=True))
        offer(self.fields["teams"], teams)
        if not teams:
            self.fields["teams"].help_text = "There are no teams yet."
        elif row and row.sign_on_team_names:
            self.fields[
                "teams"
            ].help_text = f"The sign-on provider also puts them in {', '.join(row.sign_on_team_names)}."
        if not (settings.SIGN_ON.issuer or (row and row.subject)):
            del self.fields["subject"]

    def as_typed(self, row: User) -> dict[str, Any]:
        return self.stored(row)

    def stored(self, row: User) -> dict[str, Any]:
        state = user_changes.state_of(row)
        return {name: state[name] for name in self.base_fields}

    def locked(self, row: User) -> User:
        user_changes.lock_admins()
        return super().locked(row)

    def body(self) -> dict[str, Any]:
        return self.cleaned_data


def _password(label: str, purpose: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": f"{purpose}-password"})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


class PasswordForm(ServiceForm):
    current_password = _password("Current password", "current")
    password = _password("New password", "new", "At least 8 characters, and not a common one.")
    again = _password("New password again", "new")

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError("The two new passwords differ.")

    def body(self) -> dict[str, str]:
        return {name: self.cleaned_data[name] for name in ("current_password", "password")}
