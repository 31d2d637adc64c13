"""The folders that an app or a worker shows in a sandbox, written as PATH, PATH:ro or PATH:rw."""

import posixpath
from typing import NamedTuple

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote

_LONGEST = 4096


class Mount(NamedTuple):
    path: str
    is_writable: bool = False

    def __str__(self) -> str:
        return f"{self.path}:rw" if self.is_writable else f"{self.path}:ro" if ":" in self.path else self.path


def read_mount(given: object, relative_to: str = "") -> Mount:
    text = values.text(given)
    path, colon, mode = text.rpartition(":")
    if not colon:
        path = text
    elif mode not in ("ro", "rw") or ":/" in path:
        raise BadValue(f"{quote(text)} is not understood. Give PATH or PATH:rw; it is shown at the same path.")
    if len(path) > _LONGEST:
        raise BadValue(f"The path has {len(path):,} characters. The limit is {_LONGEST:,}.")
    if not (path and (path := posixpath.join(relative_to, path)).startswith("/")):
        raise BadValue(f"{quote(text)} is not an absolute path. Give one such as /data/models or /data/out:rw.")
    path = posixpath.normpath(f"/{path.lstrip('/')}")
    if why := why_never_shown(path):
        raise BadValue(why)
    return Mount(path, bool(colon) and mode == "rw")


def why_never_shown(path: str) -> str:
    if path == "/":
        return "/ would show the whole machine. Name a folder below it."
    return f"{path} would show the machine's processes." if f"{path}/".startswith("/proc/") else ""
