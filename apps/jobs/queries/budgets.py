"""A job's failure limits as meters."""

from dataclasses import dataclass
from datetime import datetime

from apps.jobs.models import Job, State
from apps.jobs.queries.stats import meters
from controlplane.core.failures import health
from controlplane.core.parsing.units import format_duration
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.resolution import Policy


@dataclass(frozen=True, slots=True)
class Gauge:
    """How much of one limit a job has used, for its page."""

    label: str
    key: str
    reading: str
    percent: float | None  # none where there is no limit

    @property
    def level(self) -> str:
        """The state whose colour it borrows."""
        return "failed" if (self.percent or 0) >= 100 else "backoff" if (self.percent or 0) >= 75 else "running"


def gauges(job: Job, policy: Policy, now: datetime) -> list[Gauge]:
    found = [_gauge(KEYS[meter.key].label, *meter) for meter in meters(job, policy, now)]
    if job.behaviour.tolerates_failures and (most := health.tolerated(job.tolerated_failures, job.size)):
        found.append(_gauge("Tolerated failures", "tolerated_failures", job.count(State.FAILED), most))
    return found


def _gauge(label: str, key: str, used: float, limit: float | None) -> Gauge:
    format_value = format_duration if key == "limits.deadline" else "{:,}".format
    if limit is None:
        return Gauge(label, key, f"{format_value(used)}, no limit", None)
    return Gauge(
        label,
        key,
        f"{format_value(used)} of {format_value(limit)}",
        round(min(100, used / limit * 100), 1) if limit else 0,
    )
