"""The backend's OPTIONS, and what is wrong with them."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mulligan.errors import ConfigError
from mulligan.rest import find_login

_PROJECT = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")
_NAME_IT = 'a name that no other site or stage has, of letters, digits, _, . and -, such as "shop-production"'


@dataclass(frozen=True)
class Options:
    project: str
    url: str | None = None
    token: str | None = None
    modules: tuple[str, ...] = ()
    patience: float = 5  # short, since a page usually waits for it


def _is_text_or_none(value: object) -> bool:
    return value is None or isinstance(value, str)


def _is_modules(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(module, str) and module for module in value)


_RULES: dict[str, tuple[Callable[[Any], object], str]] = {
    "project": (lambda value: isinstance(value, str) and _PROJECT.fullmatch(value), _NAME_IT),
    "url": (_is_text_or_none, 'text, such as "https://mulligan.example.com"'),
    "token": (_is_text_or_none, "text, from `mulligan token create`"),
    "modules": (_is_modules, 'a list of dotted names, such as ["shop.billing.jobs"]'),
    "patience": (lambda value: type(value) in (int, float) and 0 <= value <= 3600, "seconds, from 0 to 3600"),
}


def faults(given: object) -> Iterator[str]:
    """Each begins with where it is, to follow `TASKS["alias"]`. None shows a value, which may be a secret."""
    if not isinstance(given, Mapping):
        yield '["OPTIONS"] must be a dict.'
        return
    if "project" not in given:
        yield f'["OPTIONS"] needs "project": {_NAME_IT}.'
    for name, value in given.items():
        if name not in _RULES:
            similar = difflib.get_close_matches(str(name).lower(), _RULES, 1)
            advice = f'Did you mean "{similar[0]}"?' if similar else f"There are {', '.join(_RULES)}."
            yield f'["OPTIONS"] has no option "{name}". {advice}'
        elif not _RULES[name][0](value):
            yield f'["OPTIONS"]["{name}"] must be {_RULES[name][1]}.'
    if _is_text_or_none(given.get("url")) and _is_text_or_none(given.get("token")):
        try:
            find_login(given.get("url"), given.get("token"))
        except ConfigError as error:
            said = str(error)
            for name in ("url", "token"):
                said = said.replace(f"MULLIGAN_{name.upper()}", f'"{name}"') if given.get(name) else said
            yield f'["OPTIONS"]: {said}'
