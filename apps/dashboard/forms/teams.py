from typing import Any

from apps.accounts.models import Team
from apps.dashboard.forms.base import ServiceForm, rows_of, text


class TeamForm(ServiceForm):
    name = text("Name", "", "ml", required=True)
    members = text("Members", "User names, with spaces between. A new name gets the role member.", "ana ben", 3)

    def __init__(self, data: Any, team: Team | None) -> None:
        super().__init__(data, initial={"name": team.name, "members": " ".join(team.members)} if team else {})
        self.fields["name"].disabled = team is not None
        self.grants = rows_of(data, "grant", ("queue", "role")) if data else team.roles if team else [{}]

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data
        grants = [row for row in self.grants if row["queue"].strip()]
        return {"name": typed["name"], "members": typed["members"].replace(",", " ").split(), "grants": grants}
