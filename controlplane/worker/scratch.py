"""Attempts' scratch folders. One that is not empty moves to a trash folder, which is emptied in the background.

What they hold is not trusted: it may be read-only, nested without end, or full of links, and is never followed.
"""

import logging
import os
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)

SCRATCH, TRASH = "scratch", "trash"  # in a worker's directory
_FOLDER_ONLY = os.O_DIRECTORY | os.O_NOFOLLOW


class ScratchCleaner:
    def __init__(self, directory: Path) -> None:
        """It begins with what an earlier start of the worker has left."""
        self._trash, self._is_closing = directory / TRASH, False
        self._wakeup = threading.Event()
        discard_all(directory)
        self._thread = threading.Thread(target=self._serve, name="scratch-cleaner", daemon=True)
        self._thread.start()

    def remove(self, path: str) -> None:
        """It is gone from its place when this returns, however much it holds."""
        try:
            os.rmdir(path)  # noqa: PTH106 (a Path for each attempt is slow)
        except FileNotFoundError:
            pass
        except OSError:
            _discard(path, self._trash)
            self._wakeup.set()

    def close(self) -> None:
        """The guardian removes the rest."""
        self._is_closing = True
        self._wakeup.set()
        self._thread.join()

    def _serve(self) -> None:
        known = 0
        while not self._is_closing:
            left = empty_trash(self._trash, lambda: self._is_closing)
            if left > known and not self._is_closing:
                logger.warning("Some scratch files cannot be removed. They are in %s.", self._trash)
            known = left
            self._wakeup.wait()
            self._wakeup.clear()


class ScratchFolder:
    """A new folder, which can tell whether anything has been done in it since."""

    def __init__(self, parent: str, name: str) -> None:
        self.name, self.path = name, f"{parent}/{name}"
        os.mkdir(self.path, 0o700)  # noqa: PTH102 (a Path for each attempt is slow)
        earlier = time.time() - 2  # a file system's clock is too coarse to tell a change made at once
        os.utime(self.path, (earlier, earlier), follow_symlinks=False)
        self._as_made = self._state()

    def is_untouched(self) -> bool:
        try:
            return self._state() == self._as_made
        except OSError:
            return False

    def _state(self) -> tuple[int, ...]:
        found = os.lstat(self.path)
        return found.st_ino, found.st_mode, found.st_mtime_ns, found.st_ctime_ns


class SpareFolders:
    """Those that attempts have left untouched. To make and remove one for each would slow short attempts by a sixth."""

    def __init__(self, cleaner: ScratchCleaner) -> None:
        self._cleaner, self._folders = cleaner, list[ScratchFolder]()

    def take(self) -> ScratchFolder | None:
        with suppress(IndexError):  # other threads take them too
            while not (folder := self._folders.pop()).is_untouched():
                self._cleaner.remove(folder.path)
            return folder
        return None

    def give_back(self, folder: ScratchFolder) -> None:
        if folder.is_untouched():
            self._folders.append(folder)
        else:
            self._cleaner.remove(folder.path)

    def remove_all(self) -> None:
        while folder := self.take():
            self._cleaner.remove(folder.path)


def discard_all(directory: Path) -> None:
    with suppress(OSError):
        for path in list((directory / SCRATCH).iterdir()):
            _discard(str(path), directory / TRASH)


def empty_trash(trash: Path, should_stop: Callable[[], bool] = lambda: False) -> int:
    """Returns how many entries would not go. Another process may be doing the same."""
    try:
        while True:
            entries = list(trash.iterdir())
            if not sum(_take_apart(entry, should_stop) for entry in entries):
                return len(entries)
    except OSError:
        return 0


def _discard(path: str, trash: Path) -> None:
    try:
        trash.mkdir(mode=0o700, exist_ok=True)
        _move(path, None, trash)
    except OSError as error:
        logger.warning("Cannot remove %s: %s.", path, error.strerror)


def _take_apart(path: Path, should_stop: Callable[[], bool]) -> bool:
    """Returns whether anything went. Its subfolders move up into the trash, so depth costs no stack or descriptors.

    A mount point cannot be moved, and so is never entered.
    """
    with suppress(OSError):
        path.unlink()
        return True
    has_changed = False
    with suppress(OSError):
        _unlock(str(path), None)
        folder = os.open(path, os.O_RDONLY | _FOLDER_ONLY)
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if should_stop():
                        return False
                    has_changed |= _take_out(entry, folder, path.parent)
        finally:
            os.close(folder)
        path.rmdir()
        return True
    return has_changed


def _take_out(entry: os.DirEntry[str], folder: int, trash: Path) -> bool:
    try:
        if entry.is_dir(follow_symlinks=False):
            _move(entry.name, folder, trash)
        else:
            os.unlink(entry.name, dir_fd=folder)
    except OSError:
        return False
    return True


def _move(name: str, parent: int | None, trash: Path) -> None:
    target = trash / secrets.token_hex(8)
    try:
        os.rename(name, target, src_dir_fd=parent)
    except PermissionError:  # moving a folder writes to it
        _unlock(name, parent)
        os.rename(name, target, src_dir_fd=parent)


def _unlock(name: str, parent: int | None) -> None:
    """Give the owner every right on a folder. A plain chmod would follow a link that has just taken its place."""
    if not hasattr(os, "O_PATH"):
        os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
        return
    folder = os.open(name, os.O_PATH | _FOLDER_ONLY, dir_fd=parent)
    try:
        with suppress(PermissionError):  # another user's, which may be open to all
            Path(f"/proc/self/fd/{folder}").chmod(0o700)
    finally:
        os.close(folder)
