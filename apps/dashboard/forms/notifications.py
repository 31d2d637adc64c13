import shlex
from typing import Any

from django import forms

from apps.dashboard.forms.base import ServiceForm, text
from apps.webhooks.models import Webhook
from controlplane.core.alerts.events import DEFAULTS, END_OF, ENDS, TYPES
from controlplane.core.parsing.units import write_duration


class NotificationForm(ServiceForm):
    """A stored URL is never put in it."""

    headings = {"queues": "Only for"}

    name = text("Name", "For lists.", "On call")
    url = text("Address", "A webhook's URL, or one of Apprise's. It is not shown again.", required=True)
    events = forms.MultipleChoiceField(
        label="Events",
        choices=[(each.name, each.label + ", and when that is over" * bool(each.end)) for each in TYPES],
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    group_for = text("Count repeats for", "The first is sent at once, and then their count. Not for webhooks.", "10m")
    queues = text("Queues", "Each with those below it.", "any")
    apps = text("Apps", "With spaces between.", "any")
    tags = text("Tags", "Jobs with any of these.", "any")

    def __init__(self, data: Any, stored: Webhook | None) -> None:
        initial: dict[str, Any] = {"events": DEFAULTS}
        if stored:
            initial = {"name": stored.name, "events": stored.events, "group_for": write_duration(stored.group_for)}
            initial |= {field: shlex.join(getattr(stored, field)) for field in ("queues", "apps", "tags")}
        super().__init__(data, initial=initial)
        self._before: list[str] = stored.events if stored else []
        if stored:
            url = self.fields["url"]
            url.required, url.help_text = False, "Leave it empty to keep the stored one."
            url.widget.attrs["placeholder"] = stored.address
            if stored.kind == Webhook.Kind.WEBHOOK:
                del self.fields["group_for"]

    def body(self) -> dict[str, Any]:
        typed, chosen = self.cleaned_data, self.cleaned_data["events"]
        # The events that end conditions have no boxes. One goes when the last condition that it ends is unticked.
        unticked = {END_OF.get(event) for event in self._before} - {END_OF.get(event) for event in chosen}
        ends = [event for event in self._before if event in ENDS and event not in unticked]
        body = {"name": typed["name"], "events": chosen + ends, "tags": self.words("tags")}
        body |= {field: typed[field].replace(",", " ").split() for field in ("queues", "apps")}
        return body | {field: typed[field] for field in ("url", "group_for") if typed.get(field)}
