"""What failures have in common: their last error line, without the parts that differ from run to run."""

import re
from collections.abc import Sequence
from typing import Any

from controlplane.core.failures.terminal import readable
from controlplane.core.outcomes import Outcome, class_name
from controlplane.core.parsing import patterns
from controlplane.core.policy import exception_names

_LONGEST_LINE = 300
# For these the last line is wherever the program happened to be.
_INTERRUPTED = (Outcome.TIMEOUT, Outcome.INIT_TIMEOUT, Outcome.MEMORY)
# What runtimes print after the line that says what went wrong.
_TRAILER = re.compile(
    r"\s|[\]})]+;?$|Node\.js v\d|note: run with |exit status \d+$|goroutine \d+ |[a-z][\w./]*\.\w+\(.*\)$"
)
_DAYS_AND_MONTHS = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_MASKS = [
    (re.compile(pattern), mask)
    for pattern, mask in (
        (r"[^\s'\"(\[<=,;]*[/\\][^\s'\")\]>,;]*[^\s'\")\]>,;:.]", "<path>"),
        (r"[\w.+-]+@[\w.-]*\w", "<n>"),
        (r"\b[\w-]+\.[a-z][a-z0-9]{1,6}\b(?![.(]\w)", "<path>"),
        (rf"\b(?:(?:{_DAYS_AND_MONTHS}),? +)+(?=\d)|(?<=\d )(?:{_DAYS_AND_MONTHS}|[AP]M)\b", ""),
        # Numbers, times and ids are one mask, because an id may happen to hold only digits, or only a to f.
        (r"(?:(?<!\w)[-+])?\b[\w-]*(?:\d|(?<![A-Za-z])[a-f]{6,}(?![A-Za-z]))[\w-]*", "<n>"),
        (r"<n>(?:[ :.,+-]{0,3}<n>)+", "<n>"),
        (r"\s+", " "),
    )
]
_MASK = re.compile(r" ?(?:<n>|<path>) ?")


def error_line(outcome: str, detail: str, stdout: bytes, stderr: bytes) -> str:
    if outcome == Outcome.LAUNCH_ERROR:
        return detail[:_LONGEST_LINE]
    lines = [line for line in (readable(stderr).strip() or readable(stdout)).splitlines() if line.strip()]
    if outcome in _INTERRUPTED or not lines:
        return ""
    return next((line for line in reversed(lines) if not _TRAILER.match(line[:_LONGEST_LINE])), lines[-1]).strip()[
        :_LONGEST_LINE
    ]


def masked(line: str) -> str:
    for pattern, mask in _MASKS:
        line = pattern.sub(mask, line)
    return line.strip()


def draft_rule(outcome: str, exit_code: int | None, signal: str, line: str, sample: Sequence[bytes]) -> dict[str, Any]:
    """The conditions that match a cause. `line` is masked, and `sample` is the output of one of its attempts."""
    rule: dict[str, Any] = {"name": line[:60]} if line else {}
    rule["outcomes"] = [outcome]
    if outcome == Outcome.EXIT:
        rule["exit_codes"] = [exit_code]
    elif outcome == Outcome.SIGNAL:
        rule["signals"] = [signal]
    parts = [re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", part) for part in _MASK.split(line) if part.strip()]
    # Colours or odd spacing in the real output may break the whole line; its longest words then stand for it.
    words = sorted((word for part in parts for word in part.split()), key=len, reverse=True)
    for pattern in filter(None, [".*".join(parts), *words]):
        if any(patterns.occurs(pattern, output) for output in sample):
            return rule | {"output": pattern}
    return rule


def draft_exception_rule(path: str) -> dict[str, Any]:
    name = exception_names.name_for(path)
    return {"name": class_name(path)[:60], "exceptions": [name]} if name else {"outcomes": [Outcome.EXCEPTION.value]}
