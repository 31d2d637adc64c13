"""Retry rules: how they are written, and which one a failure matches."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from signal import Signals
from typing import Any

from msgspec import Struct

from controlplane.core.outcomes import FAILURES, Outcome, Raised
from controlplane.core.parsing import names, patterns, units, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote, suggest
from controlplane.core.policy import exception_names

MAX_RULES = 100
OUTPUT_SEARCHED = 64 * 1024
RETRYING = ("retry_local", "reput", "retry_free")
ACTIONS = (*RETRYING, "fail", "fail_job", "succeed")
OUTCOMES = [outcome.value for outcome in Outcome if outcome in FAILURES or outcome == Outcome.LOST]
CONDITIONS = ("outcomes", "exit_codes", "signals", "exceptions", "output")

_MOST_LISTED = 256
_ANY_EXCEPTION = ("Exception", "BaseException")
_TOTAL_PATTERN_SIZE = 3000
_RETRY_OPTIONS = ("queue", "delay", "memory_factor", "timeout_factor")

Rule = Mapping[str, Any]


class Failure(Struct, frozen=True):
    """An attempt that did not succeed, as a decision sees it."""

    outcome: Outcome
    queue: str
    exit_code: int | None = None
    signal: str = ""
    output: tuple[bytes, ...] = ()  # the end of each stream
    ran_for: float = 0
    memory: int = 0  # what it was given,
    largest_memory: int = 0  # and the most that a worker offers
    is_service: bool = False
    is_probe: bool = False  # of a quarantined worker, or of an open breaker
    raised: Raised | None = None
    is_poll: bool = False  # Celery found a chord's header unfinished, which is no failure

    @property
    def request(self) -> str:
        """What the code asks for, if anything."""
        return self.raised.action if self.raised else ""


def first_match(rules: Iterable[Rule], failure: Failure) -> Rule | None:
    """Where the code says what it wants, only a rule that singles the failure out can match."""
    if failure.raised and failure.raised.is_deliberate:
        own = [path for path in failure.raised.classes if path not in _ANY_EXCEPTION]
        rules = (r for r in rules if "output" in r or exception_names.any_matches(r.get("exceptions", ()), own))
    return next((rule for rule in rules if _holds(rule, failure)), None)


def _holds(rule: Rule, failure: Failure) -> bool:
    """A loss is no failure, so a rule sees one only if it asks to."""
    code, classes = failure.exit_code, failure.raised.classes if failure.raised else ()
    if failure.signal in Signals.__members__:
        code = 128 + Signals[failure.signal]  # as a shell reports it
    return (
        failure.outcome in rule.get("outcomes", FAILURES)
        and ("exit_codes" not in rule or any(code in _span(codes) for codes in rule["exit_codes"]))
        and ("signals" not in rule or failure.signal in rule["signals"])
        and ("exceptions" not in rule or exception_names.any_matches(rule["exceptions"], classes))
        and ("output" not in rule or find_output(rule, failure) is not None)
    )


def find_output(rule: Rule, failure: Failure) -> tuple[bytes, int] | None:
    """The stream in which the rule's pattern matches, and where."""
    for text in failure.output:
        if (position := patterns.position_in_log(rule["output"], text)) >= 0:
            return text.replace(b"\r\n", b"\n"), position
    return None


def _span(codes: int | str) -> range:
    first, _, last = str(codes).partition("-")
    return range(int(first), int(last or first) + 1)


def title(rule: Rule) -> str:
    """Its name, or else its conditions."""
    listed = (("outcomes", ""), ("exit_codes", "exit "), ("signals", ""), ("exceptions", ""))
    conditions = [prefix + " or ".join(map(str, rule[field])) for field, prefix in listed if field in rule]
    conditions += [f"output /{rule['output'][:60]}/"] if "output" in rule else []
    return str(rule.get("name") or ", ".join(conditions) or "any failure")


def read_rules(given: object) -> list[dict[str, Any]]:
    listed = values.sequence(given)
    if len(listed) > MAX_RULES:
        raise BadValue(f"{len(listed):,} rules are too many. Give {MAX_RULES} or fewer.")
    errors = FieldErrors()
    found = []
    for position, rule in enumerate(listed):
        with errors.at(str(position)):
            found.append(_read_rule(values.mapping(rule)))
    errors.raise_any()
    if sum(patterns.size(rule["output"]) for rule in found if "output" in rule) > _TOTAL_PATTERN_SIZE:
        raise BadValue("Together, the output patterns are too complex. Shorten them, or use fewer counted repeats.")
    return found


def _read_rule(given: Mapping[str, Any]) -> dict[str, Any]:
    errors = FieldErrors()
    errors.only(given, _READERS)
    found = {}
    for field, read in _READERS.items():
        if given.get(field) not in (None, "", []):
            with errors.at(field):
                found[field] = read(given[field])
        elif field == "action":
            errors.add(field, f"A rule needs an action: {', '.join(ACTIONS)}.", "required")
    if found.get("action", RETRYING[0]) not in RETRYING:
        for field in _RETRY_OPTIONS:
            if field in found and not (field.endswith("factor") and found[field] == 1):
                errors.add(field, f"It has no effect, because no retry follows {found['action']}. Leave it out.")
    if "exceptions" in found:
        for field in ("exit_codes", "signals"):
            if field in found:
                errors.add(field, "An exception has none, so the rule would never match. Make it a rule of its own.")
        if Outcome.EXCEPTION not in found.get("outcomes", FAILURES):
            errors.add("outcomes", "With exceptions, only the outcome exception can match. Add it, or leave these out.")
    errors.raise_any()
    return found


def _name(value: object) -> str:
    if len(name := values.text(value).strip()) > names.MAX_LENGTH:
        raise BadValue(f"{quote(name)} is too long. Give {names.MAX_LENGTH} characters or fewer.")
    return name


def _each(read: Callable[[object], Any]) -> Callable[[object], list[Any]]:
    def read_all(value: object) -> list[Any]:
        listed: Sequence[Any] = value if isinstance(value, list) else str(value).split(",")
        if len(listed) > _MOST_LISTED:
            raise BadValue(f"{len(listed):,} values are too many. Give {_MOST_LISTED} or fewer.")
        return list(dict.fromkeys(map(read, listed)))

    return read_all


def _exit_codes(value: object) -> int | str:
    if not (isinstance(value, str) and (ends := re.fullmatch(r"\s*([0-9]+)\s*-\s*([0-9]+)\s*", value))):
        return values.integer(value, 0, 255)
    first, last = (values.integer(end, 0, 255) for end in ends.groups())
    if first > last:
        raise BadValue(f"{quote(value)} runs backward. Give {last}-{first}.")
    return f"{first}-{last}"


def _signal(value: object) -> str:
    given = values.text(value).strip().upper()
    by_spelling = {
        spelling: signal.name
        for name, signal in Signals.__members__.items()
        for spelling in (name, name.removeprefix("SIG"), str(signal.value))
    }
    if given not in by_spelling:
        raise BadValue(f"{quote(value)} is not a signal, such as SIGKILL.{suggest(given, by_spelling.values())}")
    return by_spelling[given]


_READERS: dict[str, Callable[[object], Any]] = {
    "name": _name,
    "outcomes": _each(lambda value: values.choice(value, OUTCOMES)),
    "exit_codes": _each(_exit_codes),
    "signals": _each(_signal),
    "exceptions": _each(exception_names.read_name),
    "output": patterns.read_pattern,
    "action": lambda value: values.choice(value, ACTIONS),
    "queue": names.queue,
    "delay": units.duration,
    "memory_factor": lambda value: values.number(value, 1, 1000),
    "timeout_factor": lambda value: values.number(value, 1, 1000),
}
FIELDS = tuple(_READERS)
