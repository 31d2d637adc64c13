from typing import Any

from django import forms

from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.dashboard.forms.editing import EditForm
from apps.dashboard.forms.fields import text
from apps.dashboard.forms.splitting import read_tags, write_tags
from apps.webhooks.models import Webhook
from controlplane.core.alerts.events import DEFAULTS, END_OF, ENDS, TYPES
from controlplane.core.parsing.units import write_duration

_GROUP_FOR = write_duration(Webhook._meta.get_field("group_for").default)


class NotificationForm(EditForm[Webhook]):
    """A stored URL is never put in it."""

    lists = dict.fromkeys(("events", "queues", "apps", "tags"), "")
    headings = {"queues": "Only for"}

    name = text("Name", "For lists.", "On call")
    url = text("Address", "A webhook's URL, or one of Apprise's. It is not shown again.", required=True)
    events = forms.MultipleChoiceField(
        label="Events",
        choices=[(each.name, each.label + ", and when that is over" * bool(each.end)) for each in TYPES],
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    group_for = text(
        "Count repeats for", "The first is sent at once, and then their count. Not for webhooks.", _GROUP_FOR
    )
    queues = text("Queues", "Each with those below it.", "any")
    apps = text("Apps", "With commas between.", "any")
    tags = text("Tags", "Jobs with any of these, with commas between.", "any")

    def __init__(self, data: Any, row: Webhook | None, actor: Actor) -> None:
        super().__init__(data, row, actor)
        self.fields["events"].initial = DEFAULTS
        self._before: list[str] = row.events if row else []
        if row:
            url = self.fields["url"]
            url.required, url.help_text = False, "Leave it empty to keep the stored one."
            url.widget.attrs["placeholder"] = row.address
            if row.kind == Webhook.Kind.WEBHOOK:
                del self.fields["group_for"]

    def as_typed(self, row: Webhook) -> dict[str, Any]:
        boxes = [each.name for each in TYPES if each.name in row.events]
        typed = {"name": row.name, "events": boxes, "group_for": write_duration(row.group_for)}
        return typed | {"queues": ", ".join(row.queues), "apps": ", ".join(row.apps), "tags": write_tags(row.tags)}

    def stored(self, row: Webhook) -> dict[str, Any]:
        return {field: getattr(row, field) for field in ("name", "group_for", *self.lists)}

    def clean(self) -> None:
        if "apps" in self.cleaned_data:
            known = {*App.objects.values_list("name", flat=True), *(self.row.apps if self.row else ())}
            self.refuse_unknown("apps", "app", self.names("apps"), known)

    def body(self) -> dict[str, Any]:
        typed, chosen = self.cleaned_data, self.cleaned_data["events"]
        # The events that end conditions have no boxes. One goes when the last condition that it ends is unticked.
        unticked = {END_OF.get(event) for event in self._before} - {END_OF.get(event) for event in chosen}
        ends = [event for event in self._before if event in ENDS and event not in unticked]
        body = {"name": typed["name"], "events": chosen + ends, "tags": self.read("tags", read_tags)}
        body |= {field: self.names(field) for field in ("queues", "apps")}
        if self.row and "group_for" in typed and not typed["url"]:  # a new address may be a webhook's, which has none
            body["group_for"] = _GROUP_FOR
        return body | {field: typed[field] for field in ("url", "group_for") if typed.get(field)}
