"""Warnings for text in an app that only a shell would act on. It stays as it is, since a program may want it so."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.template import SHELLS
from controlplane.core.parsing.errors import quote

_READ_SCRIPTS = SHELLS | {"ssh", "su", "runuser", "parallel", "watch", "sbatch"}
_OPERATOR = re.compile(r"\||\|\||&&|&|<|[12&]?>>?|2>&1")
_DELIMITER_OPTION = re.compile(r"-[dFst]|--.*(delim|sep).*")
_VARIABLE = re.compile(r"\$[{(]?([A-Za-z_]\w*)")
_USUAL = {"PATH", "HOME", "USER", "PWD", "TMPDIR", "RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}


def warnings(spec: AppSpec) -> Iterator[str]:
    known = _USUAL | {*spec.env, *spec.pass_env}
    if found := _in_command(spec.command, known):
        yield (
            f"command: No shell reads it, so the program gets {quote(found)} as it is. "
            'For a shell, give ["sh", "-c", SCRIPT].'
        )
    texts = {f"env.{name}": text for name, text in spec.env.items()} | {"cwd": spec.cwd or ""}
    texts["python"] = spec.python or ""
    for field, text in texts.items():
        if found := _expansion(text, known):
            advice = "Use a placeholder, such as {{job_id}}" if "MULLIGAN_" in found else "Write the value in full"
            yield f"{field}: No shell reads it, so {quote(found)} stays as it is. {advice}."


def _in_command(command: Sequence[str], known: set[str]) -> str:
    if any(PurePosixPath(argument).name in _READ_SCRIPTS for argument in command):
        return ""
    for before, argument in zip(["", *command], command, strict=False):
        if _OPERATOR.fullmatch(argument) and not _DELIMITER_OPTION.fullmatch(before):
            return argument
        if found := _expansion(argument, known):
            return found
    return ""


def _expansion(text: str, known: set[str]) -> str:
    """Only variables that the program has: any other $ is more likely awk's, or part of a password."""
    if text == "~" or text.startswith("~/"):
        return "~"
    return next((f"${name}" for name in _VARIABLE.findall(text) if name in known or name.startswith("MULLIGAN_")), "")
