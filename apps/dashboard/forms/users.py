from typing import Any

from django import forms
from django.conf import settings

from apps.accounts.models import Role, User
from apps.dashboard.forms.base import ServiceForm, choice, text


class UserForm(ServiceForm):
    name = text("Name", "What they sign in with.", required=True)
    role = choice("Role", Role.values, "On the whole cluster. A member has only what their teams give.")
    email = text("E-mail", "Optional, to tell people apart.")
    subject = text("Sign-on subject", "Their id at the provider, which links this account to it.")

    def __init__(self, data: Any, user: User | None) -> None:
        super().__init__(data, initial=vars(user) | {"name": user.username} if user else {})
        self.teams = data.getlist("teams") if data else user.team_names if user else []
        if not (settings.SIGN_ON.issuer or (user and user.subject)):
            del self.fields["subject"]

    def body(self) -> dict[str, Any]:
        return self.cleaned_data | {"teams": self.teams}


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
