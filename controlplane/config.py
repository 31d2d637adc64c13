"""The settings that every process reads from its environment. Nothing here needs Django."""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote as quote_url
from urllib.parse import urlsplit

from controlplane.core.parsing import units, values
from controlplane.core.parsing.errors import BadValue, quote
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


def _switch(name: str, default: str) -> bool:
    try:
        return values.boolean(setting(name, default).replace("1", "true").replace("0", "false"))
    except BadValue:
        raise ConfigError(f"MULLIGAN_{name} must be true or false.") from None


def behind_proxy() -> bool:
    return _switch("BEHIND_PROXY", "false")


@dataclass(frozen=True)
class SignOn:
    """The OpenID Connect provider. With no issuer, single sign-on is off."""

    issuer: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    teams_claim: str = "groups"
    scopes: str = ""


def sign_on() -> SignOn:
    needed = {name: setting(name) for name in ("OIDC_ISSUER", "OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET")}
    if not any(needed.values()):
        return SignOn()
    if missing := [f"MULLIGAN_{name}" for name, value in needed.items() if not value]:
        raise ConfigError(f"Single sign-on also needs {' and '.join(missing)}.")
    issuer, client_id, secret = needed.values()
    if not is_protected(issuer):
        raise ConfigError(f"MULLIGAN_OIDC_ISSUER: {quote(issuer)} is not an address that begins with https://.")
    issuer = issuer.removesuffix("/.well-known/openid-configuration").rstrip("/")
    scopes = setting("OIDC_SCOPES").replace(",", " ")
    return SignOn(issuer, client_id, secret, setting("OIDC_TEAMS_CLAIM", SignOn.teams_claim), scopes)


def is_protected(url: str) -> bool:
    """Whether a secret may be sent there: over TLS, or without leaving this machine."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    return is_local or (parts.scheme == "https" and bool(parts.hostname))


def passwords() -> bool:
    if not (are_on := _switch("PASSWORDS", "true")) and not sign_on().issuer:
        raise ConfigError("With MULLIGAN_PASSWORDS=false nobody could sign in. Set MULLIGAN_OIDC_ISSUER, or unset it.")
    return are_on


def public_url() -> str:
    """Where people open the dashboard, for the links in messages. It is empty if it is not set."""
    url = setting("PUBLIC_URL").rstrip("/")
    if url and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", url):
        raise ConfigError("MULLIGAN_PUBLIC_URL must be like https://mulligan.example.com or http://HOST:PORT.")
    return url


def note_alive() -> None:
    """For a container's health check, which looks at the age of this file."""
    if path := setting("ALIVE_FILE"):
        with suppress(OSError):
            Path(path).touch()
