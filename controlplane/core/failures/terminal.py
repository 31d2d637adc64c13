"""A program's output as a terminal would leave it on the screen, without colour."""

import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_LINE_END = re.compile(rb"[\r\n]")
_LONGEST_LINE = 300
_LEAD = 60
_READ_AROUND = 2048


def without_escapes(output: bytes) -> str:
    return _ESCAPE.sub("", output.decode(errors="replace"))


def readable(output: bytes) -> str:
    lines = without_escapes(output).split("\n")
    # A progress bar redraws its line after each carriage return; the last drawing stays.
    return "\n".join(_CONTROL.sub("", line.rstrip("\r").rpartition("\r")[2]) for line in lines).rstrip("\n")


def line_at(output: bytes, position: int) -> str:
    """The line that holds this byte, or the next if it is a line's end. A long one is cut to the part around it."""
    position = len(output) - len(output[position:].lstrip(b"\r\n"))
    before = readable(_LINE_END.split(output[max(0, position - _READ_AROUND) : position])[-1]).lstrip()
    after = readable(_LINE_END.split(output[position : position + _READ_AROUND])[0]).rstrip()
    if len(before) + len(after) > _LONGEST_LINE and len(before) > _LEAD:
        before = f"…{before[-max(_LEAD, _LONGEST_LINE - len(after)) :]}"
    line = (before + after).strip()
    return f"{line[:_LONGEST_LINE]}…" if len(line) > _LONGEST_LINE + 1 else line
