"""The settings and the data folder, which the client shares with a server on the same machine."""

import os
import secrets
import stat
from pathlib import Path

from platformdirs import user_data_path

from mulligan.errors import ConfigError


def setting(name: str, default: str = "") -> str:
    """MULLIGAN_<name>. An empty value counts as unset, as it does in a compose file."""
    return os.environ.get(f"MULLIGAN_{name}", "").strip() or default


def data_dir() -> Path:
    return Path(setting("DATA_DIR") or user_data_path("mulligan")).expanduser().absolute()


def private_dir(path: Path) -> Path:
    """Make the folder if needed, for its owner only."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        if status.st_uid == os.getuid() and status.st_mode & 0o077 and not status.st_mode & stat.S_ISVTX:
            path.chmod(0o700)
    except OSError as error:
        raise ConfigError(
            f"Cannot use the folder {path}: {error.strerror}. Set MULLIGAN_DATA_DIR to one that you can write to."
        ) from error
    return path


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Write a whole file for the owner only, so that no reader sees half of it."""
    draft = private_dir(path.parent) / f".{secrets.token_hex(8)}"
    try:
        draft.touch(0o600)
        draft.write_text(text)
        draft.replace(path) if replace else os.link(draft, path)
    except FileExistsError:
        pass  # another process was first, and its file stands
    except OSError as error:
        raise ConfigError(
            f"Cannot write {path}: {error.strerror}. Free some room, or move MULLIGAN_DATA_DIR."
        ) from error
    finally:
        draft.unlink(missing_ok=True)
