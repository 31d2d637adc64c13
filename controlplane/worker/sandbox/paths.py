"""Paths as a sandbox needs them: real ones, with the symbolic links that lead there."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

_MOST_LINKS = 40


class Route(NamedTuple):
    real: Path
    links: dict[Path, Path]  # those on the way, with their targets
    is_shown: bool = False  # the way has entered a writable folder at `real`, and was not followed further


def follow(path: Path, writable: Collection[Path] = ()) -> Route:
    """Nothing in a writable folder is followed, since a job may have put a link there to have its target shown."""
    real, left, hops = Path("/"), list(reversed(path.parts[1:])), 0
    links: dict[Path, Path] = {}
    while left:
        if real in writable:
            return Route(real, links, is_shown=True)
        step = real.parent if (name := left.pop()) == ".." else real / name
        if os.path.islink(step) and (hops := hops + 1) <= _MOST_LINKS:  # noqa: PTH114 (it never raises)
            links[step] = target = step.readlink()
            real = Path("/") if target.is_absolute() else real
            left += reversed(target.parts[target.is_absolute() :])
        else:
            real = step
    return Route(real, links)


def holder(path: Path, folders: Iterable[Path]) -> Path | None:
    """The innermost of the folders that is the path or holds it."""
    parts = path.parts
    holding = (folder for folder in folders if parts[: len(folder.parts)] == folder.parts)
    return max(holding, key=lambda folder: len(folder.parts), default=None)
