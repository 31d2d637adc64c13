"""An app's function or task: how it is named, called and shown, and which interpreter runs it."""

import ast
import keyword
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote

_FORM = 'Give "package.module:name", such as "imaging.jobs:resize".'
_LONGEST_TARGET = 500
LONGEST_TASK_NAME = 1000
_LONGEST_PATH = 4096
_LONGEST_SHOWN = 80


def is_target(text: str) -> bool:
    module, _, name = text.partition(":")
    return _is_dotted(module) and _is_dotted(name) and not module.endswith(".py")


def read_target(given: object) -> str:
    text = values.text(given).strip()
    if len(text) > _LONGEST_TARGET:
        raise BadValue(f"{len(text):,} characters are too many. Give {_LONGEST_TARGET} or fewer.")
    if is_target(text):
        return text
    meant = _meant(text)
    advice = f"Give {quote(meant)}." if is_target(meant) else _FORM
    if "(" in text:
        raise BadValue(f"{quote(text)} is a call, but the arguments come from each job's params. {advice}")
    if re.search(r"[/\\]|\.py(:|$)", text):
        raise BadValue(f"{quote(text)} names a file, not a module as it is imported from the working folder. {advice}")
    if text and ":" not in text:
        raise BadValue(f"{quote(text)} has no colon between the module and the function. {advice}")
    raise BadValue(f"{quote(text)} is not the name of a function. {advice}")


def read_task_name(given: object) -> str:
    """A project may name its tasks in any way, so the text is kept exactly."""
    if len(text := values.text(given)) > LONGEST_TASK_NAME:
        raise BadValue(f"{len(text):,} characters are too many. Give {LONGEST_TASK_NAME:,} or fewer.")
    if not text.strip():
        raise BadValue('The name is empty. Give it as the project declares it, such as "shop.tasks.send_receipt".')
    return text


def check_arguments(params: Mapping[str, Any]) -> None:
    """For a project's task."""
    errors = FieldErrors()
    if not isinstance(args := params.get("args", []), list):
        errors.add("args", f'{quote(args)} is not a list. Give the positional arguments, such as [42, "pdf"].')
    if not isinstance(kwargs := params.get("kwargs", {}), dict):
        errors.add("kwargs", f'{quote(kwargs)} is not an object. Give the keyword arguments, such as {{"id": 42}}.')
    errors.raise_any()


def _is_dotted(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _meant(text: str) -> str:
    """The likeliest target behind a mistaken one. It may be no target either."""
    text = text.partition("(")[0].replace("::", ":")
    if ":" not in text and (text.endswith(".py") or "/" in text):
        return ""
    module, _, name = text.rpartition(":" if ":" in text else ".")
    module = re.sub(r"[/\\]", ".", module.strip().removeprefix("./").removesuffix(".py"))
    return f"{module.removesuffix('.__init__')}:{name.strip()}"


def read_python(given: object) -> str:
    """A path, absolute or from the working folder, or a name on the worker's PATH."""
    text = values.text(given).strip()
    if len(text) > _LONGEST_PATH:
        raise BadValue(f"{len(text):,} characters are too many. Give {_LONGEST_PATH:,} or fewer.")
    if "{{" in text:
        raise BadValue(f"{quote(text)} has a placeholder, and none is filled in here. Register an app for each Python.")
    first, *others = text.split() or [""]
    has_arguments = others and ("/" not in first or others[0].startswith("-"))
    if not text or has_arguments or re.fullmatch(r"[\d.]+", text):
        raise BadValue(
            f"{quote(text)} is not an interpreter. Give its path or name alone, such as "
            '".venv/bin/python" or "python3.12", or leave it out to use the worker\'s.'
        )
    return text


def format_call(target: str, params: Mapping[str, Any], args: Sequence[Any] = ()) -> str:
    """As Python would spell it, with long values cut short."""
    named = [name for name in params if name.isidentifier() and not keyword.iskeyword(name)]
    arguments = [*map(_short, args), *(f"{name}={_short(params[name])}" for name in named)]
    if others := {name: params[name] for name in sorted(params.keys() - named)}:
        arguments.append(f"**{_short(others)}")
    return f"{target}({', '.join(arguments)})"


def format_celery_call(task: str, args_repr: str, kwargs_repr: str) -> str:
    """From the texts that come with a message. A sender may have put anything there, to hide the values."""
    is_sequence = args_repr[:1] + args_repr[-1:] in ("()", "[]")
    args = args_repr[1:-1].removesuffix(",") if is_sequence else args_repr
    is_unknown = not (args_repr or kwargs_repr)
    return f"{task}({'...' if is_unknown else ', '.join(filter(None, [args, _as_keywords(kwargs_repr)]))})"


def _as_keywords(text: str) -> str:
    if not text.startswith("{"):
        return text
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        # Celery does not escape a backslash, and the parser would warn of it.
        if "\\" not in text and isinstance(found := ast.parse(text, mode="eval").body, ast.Dict):
            named = [str(key.value) if isinstance(key, ast.Constant) else "" for key in found.keys]
            if all(map(str.isidentifier, named)):
                return ", ".join(
                    f"{name}={ast.unparse(value)}" for name, value in zip(named, found.values, strict=True)
                )
    return f"**{text}"


def _short(value: object) -> str:
    return text if len(text := repr(value)) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 3]}..."
