"""When a policy replaces the wait that a Celery task's code asks for, and the words for who decided."""

from controlplane.core.parsing.units import format_duration
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.resolution import GLOBAL, Policy

BACKOFF_KEYS = tuple(name for name in KEYS if name.startswith("backoff."))


def backoff_override(policy: Policy) -> str:
    """Why the policy's backoff replaces the code's wait, as a clause; empty if it does not.

    An unlocked global value is only a default, and may be older than the project's move to Mulligan.
    """
    for key in BACKOFF_KEYS:
        if key in policy.locks:
            return f"{key} is locked on {_named(policy.locks[key])}"
        if policy.sources[key] not in ("default", GLOBAL):
            return f"{key} is set on {_named(policy.sources[key])}"
    return ""


def _named(scope: str) -> str:
    kind, _, name = scope.partition(":")
    return {GLOBAL: "the global policy", "job": "this job"}.get(kind, f"{kind} {name}")


def describe_request(number: int, queue: str, after: float | None, override: str) -> str:
    """The start of a decision's sentence, which goes on with the wait. `queue` is empty if the task stays."""
    asked = f"The code asked for retry {number:,}" + (f" in queue {queue}" if queue else "")
    if after is None:
        return f"{asked}, and left the wait to the policy's backoff"
    if not override:
        return f"{asked}, and chose the wait"
    wanted = f"after {format_duration(after)}" if after else "at once"
    return f"{asked} {wanted}, but {override}, so the policy chose the wait"


def describe_waits(policy: Policy) -> str:
    """To follow "as often as its code asks,"."""
    override = backoff_override(policy)
    return f"but with the policy's backoff, because {override}" if override else "with the code's own waits"
