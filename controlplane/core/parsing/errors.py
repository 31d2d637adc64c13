"""What was wrong with some input, collected so that one answer can list all of it."""

import difflib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class FieldError:
    field: str
    message: str
    code: str = "invalid"

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class BadValue(ValueError):
    """One value is wrong. The caller knows which field it came from."""


class Invalid(Exception):
    def __init__(self, *errors: FieldError) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors = errors


class Conflict(Exception):
    """The request is well formed, but the present state does not allow it."""

    def __init__(self, message: str, code: str = "conflict") -> None:
        super().__init__(message)
        self.code = code


class FieldErrors:
    def __init__(self) -> None:
        self.found: list[FieldError] = []

    def add(self, field: str, message: str, code: str = "invalid") -> None:
        self.found.append(FieldError(field, message, code))

    def unknown(self, field: str, known: Iterable[str], noun: str = "field") -> None:
        self.add(field, f"There is no such {noun}.{suggest(field, known)}", "unknown")

    def only(self, given: Mapping[str, Any], known: Iterable[str]) -> None:
        names = list(known)
        for name in given:
            if name not in names:
                self.unknown(name, names)

    def at(self, field: str) -> "_Field":
        """Record what the block raises as errors of `field`, and go on."""
        return _Field(self, field)

    def raise_any(self) -> None:
        if self.found:
            raise Invalid(*self.found)


class _Field:
    """The context manager of `FieldErrors.at`. A generator would take longer than most of the checks inside it."""

    def __init__(self, errors: FieldErrors, name: str) -> None:
        self._errors, self._name = errors, name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> bool:
        if isinstance(raised, BadValue):
            self._errors.add(self._name, str(raised))
        elif isinstance(raised, Invalid):
            for error in raised.errors:
                self._errors.add(".".join(filter(None, (self._name, error.field))), error.message, error.code)
        return isinstance(raised, (BadValue, Invalid))


def nearest(name: str, known: Iterable[str]) -> str:
    """Empty if none is near."""
    short = name[:100].lower()
    spelled = {known_name.lower(): known_name for known_name in sorted(known)}
    near = difflib.get_close_matches(short, spelled, n=1) or [n for n in spelled if short and short in n]
    return spelled[near[0]] if near else ""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error: the nearest name, or all names when there are few."""
    names = sorted(known)
    if meant := nearest(name, names):
        return f' Did you mean "{meant}"?'
    return f" Choose from: {', '.join(names)}." if 0 < len(names) <= 8 else ""


def quote(value: object) -> str:
    """A value as its sender would have written it, short enough for a sentence."""
    text = json.dumps(value, ensure_ascii=False, default=str).encode(errors="backslashreplace").decode()
    return text if len(text) <= 60 else f"{text[:57]}..."
