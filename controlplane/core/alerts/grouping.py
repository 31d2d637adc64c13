"""Which events become messages. The first of a group is sent at once, and the rest are counted and sent later."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from controlplane.core.alerts import messages
from controlplane.core.alerts.events import END_OF, subject_of
from controlplane.core.alerts.messages import Message
from controlplane.core.failures.masking import masked

MIXED = ""  # the key of the group for what exceeds `MOST_GROUPS`
MOST_GROUPS = 10  # that count at once, for one type of event
_LONGEST_WINDOW = 3600


@dataclass(slots=True)
class Group:
    """Events of one type that share a cause or a subject, for one address."""

    event: str
    key: str
    until: datetime | None = None  # when its count is due; None while it only waits for a condition to end
    window: float = 0
    count: int = 0
    latest: dict[str, Any] = field(default_factory=dict)
    open: list[str] = field(default_factory=list)  # the subjects of its conditions that are not over
    is_announced: bool = False  # its last message said that a condition holds

    @property
    def incident(self) -> str:
        """It is the same in the messages that open and resolve an incident."""
        return f"{self.event} {self.key}".strip()


class Outgoing(NamedTuple):
    event: str
    data: dict[str, Any]
    message: Message
    incident: str


def key_of(event: str, data: dict[str, Any]) -> str:
    if event in END_OF:
        return subject_of(event, data)
    owner = data.get("app") or data["workflow"]
    if cause := data.get("cause"):
        return _cause_key(owner, cause["id"])
    detail = masked(messages.one_line(data["reason"]["message"], 100)) if event == "run.failed" else ""
    return f"{owner} {data['reason']['code']} {detail}".strip()


def _cause_key(owner: str, cause: int) -> str:
    return f"{owner} cause {cause}"


class Grouper:
    """The groups of one address. Its methods change them, and add to `outgoing`."""

    def __init__(self, groups: list[Group], window: float, now: datetime) -> None:
        self.groups = {(group.event, group.key): group for group in groups}
        self.outgoing: list[Outgoing] = []
        self._window, self._now = window, now

    def add(self, event: str, data: dict[str, Any]) -> None:
        if event == "cause.new" and ("job.failed", _cause_key(data["app"], data["id"])) in self.groups:
            return  # the message about the job has said that its cause is new
        group = self._group_for(event, key := key_of(event, data))
        if event in END_OF and key not in group.open:
            group.open.append(key)
        if group.until:
            group.count, group.latest = group.count + 1, data
        else:
            self._send(group, event, data, messages.describe(event, data))
            self._count_for(group, self._window)

    def end(self, event: str, data: dict[str, Any]) -> None:
        """Nothing is said of a condition whose start this address was not told."""
        subject = subject_of(began := data["condition"], data)
        for group in filter(None, (self.groups.get((began, subject)), self.groups.get((began, MIXED)))):
            if subject in group.open:
                group.open.remove(subject)
                if group.is_announced and not group.open:
                    describe = messages.describe_last_end if group.key == MIXED else messages.describe
                    self._send(group, event, data, describe(event, data))
                self._drop_if_done(group)

    def send_counts(self) -> None:
        """While events keep coming, each wait is twice the last, up to an hour."""
        for group in [group for group in self.groups.values() if group.until and group.until <= self._now]:
            if group.count:
                is_over = group.event in END_OF and not group.open
                message = messages.describe_count(group.event, group.count, group.latest, group.key == MIXED, is_over)
                self._send(group, group.event, group.latest | {"count": group.count}, message)
                self._count_for(group, max(self._window, min(2 * group.window, _LONGEST_WINDOW)))
            else:
                group.until = None
                self._drop_if_done(group)

    def _group_for(self, event: str, key: str) -> Group:
        if (event, key) not in self.groups:
            mixed = self.groups.get((event, MIXED))
            counting = sum(group.event == event and group.until is not None for group in self.groups.values())
            if counting >= MOST_GROUPS or (mixed and key in mixed.open):
                key = MIXED
        return self.groups.setdefault((event, key), Group(event, key))

    def _send(self, group: Group, event: str, data: dict[str, Any], message: Message) -> None:
        self.outgoing.append(Outgoing(event, data, message, group.incident))
        group.is_announced = bool(group.open)

    def _count_for(self, group: Group, window: float) -> None:
        group.until, group.window, group.count, group.latest = self._now + timedelta(seconds=window), window, 0, {}

    def _drop_if_done(self, group: Group) -> None:
        if not (group.until or group.open):
            del self.groups[group.event, group.key]
