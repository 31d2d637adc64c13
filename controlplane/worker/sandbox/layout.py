"""Decides which files a sandbox shows, as arguments for bubblewrap. Each is shown at the path that it really has."""

import os
import site
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_data_path

import controlplane
import mulligan
from controlplane import config
from controlplane.core.commands.mounts import Mount, why_never_shown
from controlplane.core.parsing.errors import BadValue
from controlplane.wire import url
from controlplane.worker.processes import launch
from controlplane.worker.sandbox.paths import Route, follow, holder

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys", "/nix/store")
_LINKED_FROM_ETC = ("/etc/resolv.conf", "/etc/localtime")
_SETTINGS = ("/etc/mulligan", "/etc/redis", "/etc/valkey")
_GPU_DEVICES = ("nvidia*", "dri", "kfd", "dxg")


class View(NamedTuple):
    """What an attempt asks of its sandbox."""

    cwd: Path
    mounts: tuple[Mount, ...] = ()
    has_network: bool = True
    has_gpus: bool = False


class _Shown:
    """Real paths, each writable or not, and the links that lead to them."""

    def __init__(self) -> None:
        self.folders: dict[Path, bool] = {}
        self.links: dict[Path, Path] = {}

    def add(self, route: Route, is_writable: bool) -> None:
        """Of two that name the same folder, the read-only one counts."""
        self.links |= route.links
        if not route.is_shown:
            self.folders[route.real] = is_writable and self.folders.get(route.real, True)

    @property
    def writable(self) -> set[Path]:
        return {folder for folder, is_writable in self.folders.items() if is_writable}


class Layout:
    """Raises BadValue for a folder that cannot be shown."""

    def __init__(self, workdir: Path, mounts: Sequence[Mount], hidden: Sequence[Path], home: Path) -> None:
        redis = url.read(config.redis_url())
        keys = [redis.tls[name] for name in ("ssl_keyfile", "ssl_certfile") if name in redis.tls]
        secret = [config.data_dir(), user_data_path("mulligan"), *map(Path, [*_SETTINGS, *keys]), *hidden]
        self._hidden = {Path(os.path.realpath(path)) for path in secret}
        # The whole folder, since a cover on the socket alone would come off when Redis restarts and makes a new one.
        self._socket_folders = {Path(os.path.realpath(path)).parent for path in [redis.options.get("path")] if path}
        self._home, self._shown = home, _Shown()
        own = [follow(path) for path in _own_code()]
        self._own = [route.real for route in own if str(route.real) not in ("/usr", "/usr/local")]  # never writable
        for route in (*(follow(Path(path)) for path in (*_SYSTEM, *_LINKED_FROM_ETC)), *own):
            if os.access(route.real, os.F_OK) and route.real != Path("/"):
                self._add(self._shown, route, is_writable=False)
        named = [(follow(Path(mount.path)), mount.is_writable) for mount in (Mount(str(workdir), True), *mounts)]
        for route, is_writable in named:
            self._add(self._shown, route, is_writable)
        for link in (link for route, _ in named for link in route.links):
            if folder := holder(link, self._shown.writable):
                raise BadValue(f"{link} is a link in {folder}, where a job could change it. Name its target instead.")
        self._devices = {folder for folder in self._shown.writable if folder.is_relative_to("/dev")}

    @property
    def writable(self) -> set[Path]:
        """In every sandbox."""
        return self._shown.writable

    def arguments(self, view: View, private: Path) -> list[str]:
        """`private` has the folders `tmp` and `home`, which stand in for the machine's."""
        shown = self._with_folders_of(view)
        covers = self._covers(shown)
        mounted, read_only = [*shown.folders, *covers], shown.folders.keys() - shown.writable
        steps: dict[Path, list[str | Path]] = {
            path: ["--dev-bind" if path in self._devices else "--bind" if is_writable else "--ro-bind", path, path]
            for path, is_writable in shown.folders.items()
            if is_writable or holder(path.parent, mounted) not in read_only
        }
        steps |= {path: ["--tmpfs", path] if path.is_dir() else ["--ro-bind", os.devnull, path] for path in covers}
        for path in _pins(shown, covers):
            steps.setdefault(path, ["--bind", path, path])
        for link, target in shown.links.items():
            if holder(link, mounted) not in shown.folders:
                steps[link] = ["--symlink", target, link]
        for path, name in ((self._home, "home"), (Path("/tmp"), "tmp"), (Path("/var/tmp"), "tmp")):
            if path.is_absolute() and path.parent != path and not holder(path, [*shown.folders, *shown.links]):
                steps[path] = ["--bind", private / name, path]
        for device in (path for pattern in _GPU_DEVICES if view.has_gpus for path in Path("/dev").glob(pattern)):
            steps[device] = ["--dev-bind-try", device, device]
        words = [word for path in sorted(steps) for word in steps[path]]
        words += [word for path in covers if steps[path][0] == "--tmpfs" for word in ("--remount-ro", path)]
        if os.geteuid() == 0:  # root needs no capability to change the kernel's settings
            words += ["--remount-ro", "/proc"]
        return ["--proc", "/proc", "--dev", "/dev", *map(str, words)]

    def _with_folders_of(self, view: View) -> _Shown:
        shown, named = _Shown(), [Mount(str(view.cwd), True), *view.mounts]
        shown.folders, shown.links = dict(self._shown.folders), dict(self._shown.links)
        writable = self.writable
        writable |= {follow(Path(mount.path), writable).real for mount in named if mount.is_writable}
        for mount in named:
            route = follow(Path(mount.path), writable)
            if holder(route.real, self._hidden) is None and not os.access(mount.path, os.F_OK):
                is_cwd = mount is named[0]
                why = "Cannot enter the folder {}: it" if is_cwd else "The app's mount {}"
                raise BadValue(f"{why.format(mount.path)} does not exist on this worker.")
            self._add(shown, route, mount.is_writable)
        return shown

    def _add(self, shown: _Shown, route: Route, is_writable: bool) -> None:
        real = route.real
        if why := why_never_shown(str(real)):
            raise BadValue(why)
        if hidden := holder(real, self._hidden):
            within = "" if hidden == real else f" is in {hidden}, which"
            raise BadValue(f"{real}{within} is the worker's own, and is hidden from a sandbox. Use another folder.")
        if real in self._socket_folders:
            raise BadValue(f"{real} holds Redis's socket, so it cannot be shown. Give the socket a folder of its own.")
        shown.add(route, is_writable and not holder(real, self._own))

    def _covers(self, shown: _Shown) -> list[Path]:
        """What must be hidden, and lies in a folder that is shown."""
        covers: list[Path] = []
        for path in sorted(self._hidden | self._socket_folders):
            if holder(path, [*shown.folders, *covers]) in shown.folders and os.access(path, os.F_OK):
                covers.append(path)
        return covers


def _pins(shown: _Shown, covers: Sequence[Path]) -> Iterator[Path]:
    """The folders between a writable one and a mount inside it. As mount points they cannot be renamed.

    Otherwise a job could move the worker's data or code to where the next sandbox does not protect it.
    """
    for path in (mounted := [*shown.folders, *covers]):
        if (outer := holder(path.parent, mounted)) and shown.folders.get(outer):
            yield from path.parents[: len(path.parts) - len(outer.parts) - 1]


def _own_code() -> list[Path]:
    """The worker's Python and Mulligan, which the sandbox's first process, the runner and `mulligan task` need."""
    packages = [Path(package.__path__[0]) for package in (controlplane, mulligan)]
    libraries = launch.own_libraries().get("LD_LIBRARY_PATH", "").split(os.pathsep)
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    paths = [*map(Path, (sys.prefix, sys.base_prefix, sys.executable, *libraries, *user)), *packages]
    return [path for path in paths if path.is_absolute() and path.parent != path]
