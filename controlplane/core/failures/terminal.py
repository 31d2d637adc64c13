"""A program's output as a terminal would leave it on the screen, without colour."""

import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def without_escapes(output: bytes) -> str:
    return _ESCAPE.sub("", output.decode(errors="replace"))


def readable(output: bytes) -> str:
    lines = without_escapes(output).split("\n")
    # A progress bar redraws its line after each carriage return; the last drawing stays.
    return "\n".join(_CONTROL.sub("", line.rstrip("\r").rpartition("\r")[2]) for line in lines).rstrip("\n")
