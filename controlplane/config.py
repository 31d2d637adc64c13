"""The settings that every process reads from its environment. Nothing here needs Django."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote as quote_url

from controlplane.core.parsing import units, values
from controlplane.core.parsing.errors import BadValue
from mulligan.config import data_dir as data_dir
from mulligan.config import private_dir as private_dir
from mulligan.config import setting as setting
from mulligan.config import write_private as write_private
from mulligan.errors import ConfigError as ConfigError

_LONGEST_SOCKET_PATH = 100


def secret_key() -> str:
    if given := setting("SECRET_KEY"):
        return given
    path = data_dir() / "secret-key"
    if not path.exists():
        write_private(path, secrets.token_urlsafe(50), replace=False)
    return path.read_text().strip()


def redis_socket() -> Path:
    """Where the Redis that `mulligan up` starts listens."""
    return socket_path(data_dir() / "redis.sock")


def socket_path(path: Path) -> Path:
    """The path itself or, if it is too long for a socket, a short one that stands for it."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        return path
    digest = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
    folder = private_dir(Path(f"/tmp/mulligan-{os.getuid()}-{digest}"))
    if folder.lstat().st_uid != os.getuid():
        raise ConfigError(f"{folder} belongs to another user. Remove it, or set a shorter MULLIGAN_DATA_DIR.")
    return folder / path.name


def redis_url() -> str:
    url = setting("REDIS_URL") or f"unix://{quote_url(str(redis_socket()))}"
    if not url.startswith(("redis://", "rediss://", "unix://", "redis+socket://")):
        raise ConfigError("MULLIGAN_REDIS_URL must begin with redis://, rediss:// or unix://.")
    return url


def worker_timeout() -> float:
    try:
        seconds = units.duration(setting("WORKER_TIMEOUT", "30s"))
    except BadValue as error:
        raise ConfigError(f"MULLIGAN_WORKER_TIMEOUT: {error}") from None
    if seconds < 1:
        raise ConfigError("MULLIGAN_WORKER_TIMEOUT is too short. Give 1s or more.")
    return seconds


def behind_proxy() -> bool:
    try:
        return values.boolean(setting("BEHIND_PROXY", "false").replace("1", "true").replace("0", "false"))
    except BadValue:
        raise ConfigError("MULLIGAN_BEHIND_PROXY must be true or false.") from None


def note_alive() -> None:
    """For a container's health check, which looks at the age of this file."""
    if path := setting("ALIVE_FILE"):
        with suppress(OSError):
            Path(path).touch()
