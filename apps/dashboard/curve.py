"""The backoff curve with its jitter band. Positions are percentages of the plot."""

from dataclasses import dataclass

from controlplane.core.failures import backoff
from controlplane.core.failures.celery_retries import backoff_override
from controlplane.core.parsing.units import format_duration
from controlplane.core.policy.resolution import Policy, most_runs

_RETRIES_SHOWN = 8


@dataclass(frozen=True, slots=True)
class CurvePoint:
    number: int
    top: float
    band: float
    label: str
    title: str
    is_reached: bool  # within the policy's retries


def curve(policy: Policy, of_celery: bool = False) -> list[CurvePoint]:
    is_unbounded = of_celery and bool(backoff_override(policy))  # only the code limits its retries
    numbers = range(1, _RETRIES_SHOWN + 1)
    if not (highest := backoff.ceiling(policy, numbers[-1])):
        return []
    columns = []
    for number in numbers:
        least, most = backoff.wait(policy, number, 0), backoff.ceiling(policy, number)
        span = format_duration(most) if least == most else f"{format_duration(least)} to {format_duration(most)}"
        columns.append(
            CurvePoint(
                number,
                top=round(100 - most / highest * 100, 2),
                band=round((most - least) / highest * 100, 2),
                label=_brief(most),
                title=f"Before retry {number}: {span}",
                is_reached=is_unbounded or number < most_runs(policy),
            )
        )
    return columns


def _brief(seconds: float) -> str:
    for unit, length, from_count in (("d", 86400, 2), ("h", 3600, 1), ("m", 60, 2), ("s", 1, 1)):
        if seconds >= length * from_count:
            return f"{round(seconds / length, 1 if seconds < 10 * length else None):g}{unit}"
    return f"{seconds * 1000:.0f}ms"
