"""Which part of the history someone asks about."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q

from apps.accounts.permissions import Access, Actor
from apps.common.inputs import STRING, InputSerializer, ParsedField, typed_field
from apps.common.slots import Window
from apps.history.queries import of_queue
from apps.jobs.queries.filters import read_version
from controlplane.core.parsing import names
from controlplane.core.parsing.units import DAY
from controlplane.core.policy.value_types import Duration


class SelectionQuery(InputSerializer):
    queue = ParsedField(names.queue, STRING, "Attempts in this queue or one below it, also after a re-put.")
    app = ParsedField(names.app, STRING)
    version = ParsedField(read_version, {"type": "integer", "minimum": 1}, "Attempts with this version of their app.")
    worker = ParsedField(names.worker, STRING)
    window = typed_field(Duration(instead_of_zero="leave it out"), "How far back; by default 24h.")


@dataclass(frozen=True, slots=True)
class Selection:
    """A window of time, and the queue, worker, apps and version to which a question about failures is limited."""

    access: Access
    since: datetime
    now: datetime
    queue: str = ""
    worker: str = ""
    apps: tuple[str, ...] | None = None
    version: int | None = None

    @classmethod
    def read(cls, actor: Actor, query: dict[str, str], now: datetime) -> "Selection":
        given = SelectionQuery.read({name: text for name, text in query.items() if text})
        apps = actor.apps or None
        if "app" in given:
            apps = (given["app"],) if apps is None or given["app"] in apps else ()
        since = now - timedelta(seconds=given.get("window", DAY))
        return cls(
            actor.access(), since, now, given.get("queue", ""), given.get("worker", ""), apps, given.get("version")
        )

    @property
    def window(self) -> Window:
        return Window(self.now - self.since, self.now)

    @property
    def start(self) -> datetime:
        return self.window.start

    def condition(self, app_field: str = "app", job_queue_field: str = "job_queue") -> Q:
        """For rows that have a queue, a worker and a version."""
        found = self.access.rows(job_queue_field, app=None)
        found &= of_queue(self.queue, job_queue=job_queue_field) if self.queue else Q()
        found &= Q(worker=self.worker) if self.worker else Q()
        found &= Q(version=self.version) if self.version else Q()
        return found if self.apps is None else found & Q(**{f"{app_field}__in": self.apps})
