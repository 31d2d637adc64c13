"""Sets each attempt's environment variables, and puts the environment back afterwards."""

import os

from . import system

_VARIABLES: dict[bytes, bytes] = os.environb._data  # type: ignore[attr-defined]


class Environment:
    def __init__(self) -> None:
        self._original = dict(_VARIABLES)
        self._entries: dict[bytes, bytes] = {}  # libc points into these

    def set(self, variables: dict[str, str]) -> None:
        """Not through `os.environ`, since glibc's `setenv` never frees a value, and these are new for each attempt."""
        if system.libc is None:
            os.environ.update(variables)
            return
        for name, value in variables.items():
            key, data = os.fsencode(name), os.fsencode(value)
            self._entries[key] = entry = key + b"=" + data
            system.libc.putenv(entry)
            _VARIABLES[key] = data

    def restore(self) -> None:
        for name in _VARIABLES.keys() - self._original.keys() | self._entries.keys():
            os.unsetenv(name)
            _VARIABLES.pop(name, None)
        if self._original != _VARIABLES:
            os.environb.update(self._original.items() - _VARIABLES.items())
        self._entries.clear()
