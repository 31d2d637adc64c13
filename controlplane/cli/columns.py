"""Which of an app's parameters the names in a file stand for."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any

from controlplane.cli.untyped import split_type
from controlplane.core.commands.parameters import spelling
from controlplane.core.parsing.errors import BadValue, quote

_NEAR = 0.75  # one wrong letter in four
_LONGEST_NAME = 200


class Columns:
    """`parameters` have a type, and are `required` unless they have a default.

    They are None for a function that takes any. `given` ones come from the command line. The column `key` is kept
    though it is no parameter.
    """

    def __init__(
        self, parameters: Mapping[str, Mapping[str, Any]] | None, given: Iterable[str] = (), key: str | None = None
    ) -> None:
        self.takes_any, parameters = parameters is None, parameters or {}
        self._parameters, self._key = parameters, key
        self._spelled = {name.lower(): name for name in parameters}
        supplied = set(map(self.parameter, given))
        self._required = [
            name
            for name, parameter in parameters.items()
            if parameter.get("required", "default" not in parameter) and name not in supplied
        ]
        self._misses: dict[str, list[str]] = {}
        self.ignored: dict[str, None] = {}

    def parameter(self, name: str) -> str | None:
        return name or None if self.takes_any else self._spelled.get(spelling(name))

    def type_of(self, name: str) -> str:
        if self.takes_any:
            return split_type(name)[1]
        return self._parameters[found]["type"] if (found := self.parameter(name)) else ""

    def is_untyped(self, name: str) -> bool:
        """Whether the server takes its value as it comes, so that text must be read here."""
        return self.takes_any or self.type_of(name) == "object"

    @property
    def sole(self) -> str | None:
        """The parameter that a plain list gives values for."""
        return self._required[0] if len(self._required) == 1 else None

    def format_wanted(self) -> str:
        if not self._parameters:
            return "The app has no parameters."
        return f"The app's parameters are {', '.join(self._parameters)}."

    def near(self, name: str) -> list[str]:
        """The parameters that `name` may be a misspelling of."""
        if name not in self._misses:
            self._misses[name] = [known for known in self._parameters if _is_near(name[:_LONGEST_NAME], known)]
        return self._misses[name]

    def select(self, names: Collection[str]) -> set[str]:
        """Those to keep, of a header or an object's keys. A misspelling must not leave a parameter at its default."""
        found = {name: self.parameter(name) for name in names}
        for name in (name for name, parameter in found.items() if not parameter and name != self._key):
            if missed := [known for known in self.near(name) if known not in found.values()]:
                raise BadValue(
                    f'{quote(name)} is not a parameter. Did you mean "{missed[0]}"? '
                    "If not, remove it or give it another name."
                )
            self.ignored[name] = None
        kept = {name for name, parameter in found.items() if parameter or name == self._key}
        if found and not kept:
            raise BadValue(f"None of {quote(list(found))} is a parameter. {self.format_wanted()}")
        return kept


def columns_of(app: Mapping[str, Any] | None, given: Iterable[str] = ()) -> Columns | None:
    """Of an app as the API shows it."""
    if app is None:
        return None
    return Columns(None if app.get("function") and not app["parameters"] else app["parameters"], given)


def _is_near(name: str, parameter: str) -> bool:
    words, wanted = _words(name), _words(parameter)
    letters, wanted_letters = "".join(words), "".join(wanted)
    return (
        bool(words and wanted and (set(wanted) <= set(words) or set(words) <= set(wanted)))  # as in "Width (px)"
        or sorted(letters) == sorted(wanted_letters)
        or SequenceMatcher(None, letters, wanted_letters).ratio() >= _NEAR
    )


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
