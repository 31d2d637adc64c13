"""The line of a failed program's output that says what went wrong, and a rule that matches its cause."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from controlplane.core.failures.masking import MASK
from controlplane.core.failures.terminal import readable
from controlplane.core.outcomes import Outcome, class_name
from controlplane.core.parsing import patterns
from controlplane.core.policy import exception_names

_LONGEST_LINE = 300
_LINES_WEIGHED = 6  # an error from further back was probably survived
# For these the last line is wherever the program happened to be.
_INTERRUPTED = (Outcome.TIMEOUT, Outcome.INIT_TIMEOUT, Outcome.MEMORY, Outcome.LOST)
# What runtimes print after the line that says what went wrong.
_TRAILER = re.compile(
    r"\s|[\]})]+;?$|Node\.js v\d|note: run with |exit status \d+$|goroutine \d+ |[a-z][\w./]*\.\w+\(.*\)$"
    r"|\(Use `node --trace|\(Background on this error|Execution halted$"
)


class _Weight(IntEnum):
    ASIDE = 0  # labelled as a warning, or as less
    PLAIN = 1
    TROUBLE = 2  # it has no label, and sounds like an error
    ERROR = 3
    FATAL = 4


def _label(words: str) -> str:
    """In capitals, before a colon, in brackets, or as a structured log's level."""
    return rf"\b(?:{words.upper()})\b|(?i:\b(?:{words})(?: error)?(?:\[\w+\])?[:\]]|level\W{{1,4}}(?:{words})\b)"


# A line's first label counts, since the message that follows may quote another.
_LABELS = re.compile(
    rf"(?P<FATAL>{_label('fatal|panic|critical')})"
    rf"|(?P<ERROR>{_label('error|severe')}|\w(?:Error|Exception)(?::|$))"
    rf"|(?P<ASIDE>{_label('warning|warn|deprecated|notice|info|debug|hint')}|\s\w+Warning:)"
)
_TROUBLE = re.compile(
    r"(?i)(?<!\b0 )(?<!\bno )\b(?:error|fail(?:ed|ure)|cannot|can't|could not|couldn't|unable|denied|refused|invalid"
    r"|not found|no such|no space|disk full|out of memory|timed out|reset by|abort(?:ed|ing)?|killed|fault|too many)\b"
)


def error_line(outcome: str, detail: str, stdout: bytes, stderr: bytes) -> str:
    if outcome == Outcome.LAUNCH_ERROR:
        return detail[:_LONGEST_LINE]
    if outcome in _INTERRUPTED:
        return ""
    (of_output, output), (of_errors, errors) = _best(stdout), _best(stderr)
    if not (output and errors):
        return output or errors
    # Standard error is where errors belong, so standard output needs a label to outweigh anything but a warning.
    outweighs = of_output > of_errors and (of_output >= _Weight.ERROR or of_errors == _Weight.ASIDE)
    is_unlabelled_error = of_errors == _Weight.TROUBLE and of_output == _Weight.ERROR
    return output if outweighs and not is_unlabelled_error else errors


def _best(stream: bytes) -> tuple[_Weight, str]:
    """The last line, unless one shortly before it is clearly the error."""
    lines = [line[:_LONGEST_LINE] for line in readable(stream).strip().splitlines() if line.strip()]
    telling = [line for line in lines if not _TRAILER.match(line)] or lines[-1:]
    weighed = [(_weight(line), line.strip()) for line in reversed(telling[-_LINES_WEIGHED:])]
    if not weighed:
        return _Weight.ASIDE, ""
    least = {_Weight.ASIDE: _Weight.TROUBLE, _Weight.PLAIN: _Weight.ERROR}.get(weighed[0][0], _Weight.FATAL)
    fatal = [each for each in weighed if each[0] == _Weight.FATAL]
    return next((each for each in fatal + weighed if each[0] >= least), weighed[0])


def _weight(line: str) -> _Weight:
    if label := _LABELS.search(line):
        return _Weight[str(label.lastgroup)]
    return _Weight.TROUBLE if _TROUBLE.search(line) else _Weight.PLAIN


def draft_rule(outcome: str, exit_code: int | None, signal: str, line: str, sample: Sequence[bytes]) -> dict[str, Any]:
    """The conditions that match a cause. `line` is masked, and `sample` is the output of one of its attempts."""
    rule: dict[str, Any] = {"name": line[:60]} if line else {}
    rule["outcomes"] = [outcome]
    if outcome == Outcome.EXIT:
        rule["exit_codes"] = [exit_code]
    elif outcome == Outcome.SIGNAL:
        rule["signals"] = [signal]
    parts = [_literal(part) for part in MASK.split(line) if part.strip()]
    # Colours or odd spacing in the real output may break the whole line; its longest words then stand for it.
    words = sorted((word for part in parts for word in part.split()), key=len, reverse=True)
    for pattern in filter(None, [".*".join(parts), *words]):
        if any(patterns.occurs(pattern, output) for output in sample):
            return rule | {"output": pattern}
    return rule


def draft_exception_rule(path: str, codes: Sequence[str] = (), sample: Sequence[bytes] = ()) -> dict[str, Any]:
    """`codes` are those in its message, which a rule can read only in the traceback that was printed."""
    name, title = exception_names.name_for(path), class_name(path)
    rule = {"name": title[:60], "exceptions": [name]} if name else {"outcomes": [Outcome.EXCEPTION.value]}
    pattern = ".*".join([f"{_literal(title)}:", *(rf"{_literal(code)}\b" for code in codes)])
    if codes and any(patterns.occurs(pattern, output) for output in sample):
        return rule | {"name": " ".join([title, *codes])[:60], "output": pattern}
    return rule


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
