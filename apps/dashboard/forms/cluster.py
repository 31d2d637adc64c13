from typing import Any

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.dashboard.forms.base import ServiceForm, choice, text
from apps.queues.models import Queue

_LIMITS = ("max_running", "max_pending", "rate_limit")


class QueueForm(ServiceForm):
    name = text("Name", "Dots make levels; missing parents are made.", "etl.nightly", required=True)
    state = choice("State", Queue.State.values, "A paused queue starts nothing; a closed one refuses jobs.")
    weight = text("Weight", "Its share of slots among its siblings.", "1")
    ordering = choice("Ordering", Queue.Ordering.values, "By priority and age, or the job with fewest running first.")
    max_running = text("Most running", "Attempts at once, with the queues below it.", "no limit")
    max_pending = text("Most waiting", "Past this many jobs, submissions are refused.", "no limit")
    rate_limit = text("Rate limit", "Starts, such as 10/s.", "no limit")

    def __init__(self, data: Any, queue: Queue | None) -> None:
        super().__init__(data, initial=vars(queue) | {"weight": f"{queue.weight:.12g}"} if queue else {})
        self.fields["name"].disabled = queue is not None

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data
        return typed | {"weight": typed["weight"] or 1} | {name: typed[name] or None for name in _LIMITS}


class TokenForm(ServiceForm):
    name = text("Name", "What it is for.", "nightly import")
    user = text("User", "Made if needed.", required=True)
    role = choice("Role", ())
    apps = text("Apps", "Hold the token to these; by default all.")
    expires = text("Expires after", "By default never.", "90d")

    shown_at = {f"--{name}": name for name in ("name", "user", "role", "apps", "expires")}

    def __init__(self, data: Any, actor: Actor) -> None:
        roles = [role.value for role in Role if actor.has_anywhere(role)]
        super().__init__(data, initial={"user": actor.name, "role": roles[:3][-1]})
        self.fields["role"].choices = [(role, role) for role in roles]  # type: ignore[attr-defined]
        self.fields["user"].disabled = not actor.has(Role.ADMIN)
