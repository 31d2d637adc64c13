"""For `mulligan run`: whether its first word names a function, and which Python is the user's."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from controlplane.cli.slips import NotingRepeats
from controlplane.core.commands.functions import is_target
from controlplane.core.parsing.errors import FieldError, Invalid

IS_FUNCTION = "mulligan.is_function"  # a key of the context's `meta`
_MISTAKEN_TARGET = re.compile(r"\S+\.py::?[\w.]+|[\w.]+:[\w.]+\(.*")


class RunCommand(NotingRepeats):
    """What follows a program is the program's. What follows a function may also be flags."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, _, _ = self.make_parser(ctx).parse_args(list(args))
        words = given.get("command")
        if isinstance(words, list | tuple) and words:
            follows_dashes = args[: -len(words)][-1:] == ["--"]
            folder = given.get("cwd")
            is_function = _names_function(words[0], follows_dashes, Path(folder if isinstance(folder, str) else ""))
            ctx.meta[IS_FUNCTION] = ctx.allow_interspersed_args = is_function
        return super().parse_args(ctx, args)


def _names_function(word: str, follows_dashes: bool, folder: Path) -> bool:
    """A program may have a colon in its name too, and need not be on this machine."""
    if shutil.which(word):
        return False
    if follows_dashes:
        return is_target(word) and _has_module(folder, word.partition(":")[0])
    # A mistaken name counts too, so that it is refused with the right one.
    module, _, name = word.rpartition(".")
    lacks_colon = "." in module and name != "py" and _has_module(folder, module)  # train.sh may lie beside train.py
    is_mistaken = lacks_colon or bool(_MISTAKEN_TARGET.fullmatch(word))
    return is_target(word) or (is_mistaken and not os.path.exists(folder / word))  # noqa: PTH110 (Path's may raise)


def _has_module(folder: Path, name: str) -> bool:
    path = folder.joinpath(*name.split("."))
    return name.replace(".", "_").isidentifier() and any(map(os.path.isfile, (f"{path}.py", f"{path}/__init__.py")))


def users_python(given: str | None) -> str:
    """Links are not resolved: a virtual environment's python is one, and would leave the environment."""
    if given is not None:
        found = os.path.expanduser(given) if "/" in given else shutil.which(given)  # noqa: PTH111 (Path's may raise)
        return str(Path(found).absolute()) if found else given
    active = [Path(prefix, "bin") for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (prefix := os.environ.get(name))]
    for folder in [*map(str, active), *os.get_exec_path()]:
        if found := shutil.which("python", path=folder) or shutil.which("python3", path=folder):
            return str(Path(found).absolute())
    raise Invalid(FieldError("--python", "No environment is active, and no python is on the PATH. Give its path."))
