"""A suggested change, with its evidence and its uncertainty."""

from collections.abc import Iterable
from enum import StrEnum
from math import ceil
from typing import Any

from msgspec import Struct

from controlplane.core.parsing.units import DAY, HOUR, MINUTE, format_hours
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.rules import Failure, title

_EXAMPLES = 3
_ROUND = (
    *(0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 15, 20, 30),
    *(count * MINUTE for count in (1, 2, 3, 5, 10, 15, 20, 30, 45)),
    *(count * HOUR for count in (1, 2, 3, 4, 6, 8, 12, 18)),
)


class Kind(StrEnum):
    ONE_MORE_RETRY = "one_more_retry"
    LONGER_BACKOFF = "longer_backoff"
    SET_TIMEOUT = "set_timeout"
    FAIL_AT_ONCE = "fail_at_once"
    NO_LOCAL_RETRIES = "no_local_retries"


class Fact(Struct, frozen=True):
    text: str
    jobs: tuple[int, ...] = ()  # the latest examples


class Advice(Struct, frozen=True):
    kind: Kind
    title: str
    summary: str
    evidence: tuple[Fact, ...]
    uncertainty: str
    figures: dict[str, float]
    values: dict[str, Any] = {}
    rule: dict[str, Any] | None = None  # to be put first
    cause: int | None = None
    failure: Failure | None = None  # one that the rule must decide

    @property
    def settings(self) -> list[str]:
        """Its values, as they would be typed."""
        return [f"{key}={KEYS[key].kind.write(value)}" for key, value in self.values.items()]

    @property
    def conditions(self) -> str:
        """Its rule's, in words."""
        rule = self.rule or {}
        implied = ("name", "outcomes") if {"exit_codes", "signals"} & set(rule) else ("name",)
        return title({field: value for field, value in rule.items() if field not in implied})


def fact(text: str, jobs: Iterable[int]) -> Fact:
    return Fact(text, tuple(sorted(set(jobs), reverse=True)[:_EXAMPLES]))


def round_up(seconds: float) -> float:
    """To a duration that a person would type."""
    return next((each for each in _ROUND if each >= seconds), ceil(seconds / DAY) * DAY)


def round_between(least: float, most: float) -> list[float]:
    return [each for each in _ROUND if least < each < most]


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.02 else f"{share:.0%}"


def saving(seconds: float, period: float) -> str:
    """Less than half a day says too little about a week."""
    if period < DAY / 2:
        return f"{format_hours(_rough(seconds))} of run time so far"
    return f"about {format_hours(_rough(seconds * 7 * DAY / period))} of run time a week"


def _rough(seconds: float) -> float:
    return round(seconds / MINUTE) * MINUTE if seconds > 2 * MINUTE else seconds
