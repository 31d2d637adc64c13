"""The health monitor's rules: when a job as a whole should stop."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from controlplane.core.parsing.units import format_count, format_duration
from controlplane.core.policy.resolution import Policy


@dataclass(frozen=True, slots=True)
class JobStats:
    """The counts by which limits judge a job. Failures are those within `limits.window`, without its driver's."""

    init_failures: int = 0
    process_failures: int = 0
    ever_ready: bool = False
    has_work_left: bool = True
    alive: int = 0
    driver_failure: str = ""  # how its driver ended, if that was no success
    failed_tasks: int = 0
    array_size: int | None = None
    age: float = 0


class Verdict(NamedTuple):
    """The limit that ends a job: its end code and sentence."""

    code: str
    message: str


class Meter(NamedTuple):
    """How much of one limit a job has used."""

    key: str
    used: float
    limit: float | None


def judge(vitals: JobStats, policy: Policy) -> Verdict | None:
    """The first rule that holds."""
    window = f" in the last {format_duration(policy['limits.window'])}" if policy["limits.window"] else ""
    never_up = f"{format_count(vitals.init_failures, 'attempt')} failed before becoming ready{window}"

    def reached(key: str, count: float) -> str:
        return f"{key} is {policy[key]:,}" if policy[key] is not None and count >= policy[key] else ""

    if not vitals.ever_ready and (limit := reached("limits.init_failures", vitals.init_failures)):
        return Verdict("init_failure_limit", f"Stopped: {never_up}, none has ever been ready, and {limit}.")
    if limit := reached("limits.process_failures", vitals.process_failures):
        failed = f"{format_count(vitals.process_failures, 'attempt')} failed{window}"
        return Verdict("process_failure_limit", f"Stopped: {failed}, and {limit}.")
    if vitals.has_work_left and not vitals.alive and (limit := reached("limits.init_cap", vitals.init_failures)):
        return Verdict("init_failure_limit", f"Stopped: {never_up}, none is alive, and {limit}.")
    if vitals.driver_failure:
        return Verdict("driver_failed", f"The driver failed. {vitals.driver_failure}")
    if (most := _most_failed_tasks(vitals, policy)) and vitals.failed_tasks >= most:
        failed = f"{vitals.failed_tasks:,} of {format_count(vitals.array_size or 0, 'task')} failed for good"
        return Verdict(
            "failed_tasks", f"Stopped: {failed}, and limits.failed_tasks is {policy['limits.failed_tasks']}."
        )
    return past_deadline(vitals.age, policy)


def past_deadline(age: float, policy: Policy) -> Verdict | None:
    if (deadline := policy["limits.deadline"]) is not None and age >= deadline:
        late = f"it had not ended after {format_duration(age)}"
        return Verdict("deadline", f"Stopped: {late}, and limits.deadline is {format_duration(deadline)}.")
    return None


def is_capped(vitals: JobStats, policy: Policy) -> bool:
    """Whether the job may start no new attempts."""
    return policy["limits.init_cap"] is not None and vitals.init_failures > policy["limits.init_cap"]


def meters(vitals: JobStats, policy: Policy) -> list[Meter]:
    """How much of each limit that bears on the job is used."""
    found = [Meter("limits.process_failures", vitals.process_failures, policy["limits.process_failures"])]
    if not vitals.ever_ready:
        found.append(Meter("limits.init_failures", vitals.init_failures, policy["limits.init_failures"]))
    found.append(Meter("limits.init_cap", vitals.init_failures, policy["limits.init_cap"]))
    if vitals.array_size is not None:
        found.append(Meter("limits.failed_tasks", vitals.failed_tasks, _most_failed_tasks(vitals, policy)))
    if policy["limits.deadline"]:
        found.append(Meter("limits.deadline", round(vitals.age, 3), policy["limits.deadline"]))
    return found


def tolerated(portion: int | str, size: int) -> int:
    return math.floor(_tasks_in(portion, size))


def _most_failed_tasks(vitals: JobStats, policy: Policy) -> int | None:
    if vitals.array_size is None or policy["limits.failed_tasks"] is None:
        return None
    return max(1, math.ceil(_tasks_in(policy["limits.failed_tasks"], vitals.array_size)))


def _tasks_in(portion: int | str, size: int) -> Fraction:
    # Exact: in floating point, 7% of 100 is above 7.
    return Fraction(portion[:-1]) * size / 100 if isinstance(portion, str) else Fraction(portion)
