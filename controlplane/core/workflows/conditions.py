"""Whether a step runs, given how the steps that it follows have ended."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple


class On(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    ANY = "any"


class End(StrEnum):
    """How a step has ended, as those that follow it see it. The last three are also why a step was skipped."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UPSTREAM_FAILED = "upstream_failed"
    UPSTREAM_CANCELLED = "upstream_cancelled"
    CONDITION_NOT_MET = "condition_not_met"


class Skip(NamedTuple):
    code: End
    message: str


_FAILURES = (End.FAILED, End.UPSTREAM_FAILED)
_CANCELS = (End.CANCELLED, End.UPSTREAM_CANCELLED)
_MET_BY = {On.SUCCESS: (End.SUCCEEDED,), On.FAILURE: _FAILURES, On.ANY: tuple(End)}
_WORDS = {
    End.SUCCEEDED: "succeeded",
    End.FAILED: "failed",
    End.CANCELLED: "was cancelled",
    End.UPSTREAM_FAILED: "an earlier failure kept from running",
    End.UPSTREAM_CANCELLED: "an earlier cancel kept from running",
    End.CONDITION_NOT_MET: "was skipped",
}


def skip_for(after: Mapping[str, str], ends: Mapping[str, str]) -> Skip | None:
    """Why the step cannot run, once that is certain. Otherwise it runs when all of `after` are in `ends`.

    Only a failure skips it at once. Any other reason waits for the rest, since one of them may still fail, and the
    reason decides whether a later `on: failure` fires. So the order of the ends makes no difference.
    """
    unmet = {name: End(end) for name, end in sorted(ends.items()) if end not in _MET_BY[On(after[name])]}
    reasons: list[tuple[End, tuple[End, ...]]] = [(End.UPSTREAM_FAILED, _FAILURES)]
    if len(ends) == len(after):
        reasons += [(End.UPSTREAM_CANCELLED, _CANCELS), (End.CONDITION_NOT_MET, tuple(End))]
    for code, causes in reasons:
        for name, end in unmet.items():
            if end in causes:
                return Skip(code, f"It runs on the {after[name]} of step {name}, which {_WORDS[end]}.")
    return None
