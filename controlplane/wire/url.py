"""Reading MULLIGAN_REDIS_URL. redis-py and kombu would each read it in their own way, so both get what is read here."""

import codecs
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis.connection import parse_url

from controlplane.config import ConfigError
from controlplane.core.parsing.errors import quote, suggest

_RANGES = {
    "socket_timeout": (1, 86_400),  # reads block for up to half a second
    "socket_connect_timeout": (0.001, 86_400),
    "socket_read_size": (1, 2**30),
    "max_connections": (0, 2**31),
    "protocol": (2, 3),
}
_LOGIN = ("db", "username", "password")
_TUNING = (
    *("client_name", "encoding", "encoding_errors", "health_check_interval", "lib_name", "lib_version"),
    *("max_connections", "protocol", "retry_on_error", "retry_on_timeout"),
    *("socket_connect_timeout", "socket_keepalive", "socket_read_size", "socket_timeout"),
)
_TLS = (
    *("ssl_ca_certs", "ssl_ca_data", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password"),
    *("ssl_cert_reqs", "ssl_check_hostname", "ssl_ciphers", "ssl_min_version"),
    *("ssl_exclude_verify_flags", "ssl_include_verify_flags", "ssl_validate_ocsp", "ssl_validate_ocsp_stapled"),
)
_TLS_VERSIONS = {"1.2": ssl.TLSVersion.TLSv1_2, "1.3": ssl.TLSVersion.TLSv1_3}
_EXAMPLE = "Write it as redis://user:password@host:6379/0"
_ESCAPES = "In a password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D."


@dataclass(frozen=True, slots=True)
class RedisUrl:
    options: dict[str, Any]  # for redis-py's connections
    tls: dict[str, Any]  # likewise; empty without TLS
    ignored: list[str]  # options that ask not to check the certificate


def read(text: str) -> RedisUrl:
    """Parse the URL. Errors never repeat the whole text, which holds the password."""
    try:
        url = urlsplit(text.replace("redis+socket://", "unix://", 1))
        port = None if url.scheme == "unix" else url.port
    except ValueError:
        raise _refusal(f"Its host or port cannot be read. {_EXAMPLE}. {_ESCAPES}") from None
    names = [pair.partition("=")[0] for pair in url.query.split("&")]
    if "@" in "".join([url.fragment, *names, "" if url.scheme == "unix" else url.path]):
        raise _refusal(f"It has an @ after the host. {_ESCAPES}")

    given = _query(url.query, url.scheme)
    for name, value in (("username", url.username), ("password", url.password)):
        if value and given.setdefault(name, unquote(value)) != unquote(value):
            raise _refusal(f"It gives one {name} before the @ and another after the ?. Keep one.")
    if url.scheme == "unix":
        if not url.path:
            raise _refusal("It names no socket. Write it as unix:///run/redis/redis.sock.")
        place: dict[str, Any] = {"path": unquote(url.path)}
        given.pop("socket_keepalive", None)  # it is for TCP
    else:
        place = {"host": unquote(url.hostname or "localhost"), "port": port or 6379}
        given.setdefault("db", unquote(url.path).strip("/") or "0")
    if not ((db := given.get("db", "0")).isascii() and db.isdigit()):
        raise _refusal(f"The database {quote(db)} is not a number. {_EXAMPLE}.")

    options = place | {name: _value(name, value) for name, value in given.items()}
    tls = {name: options.pop(name) for name in _TLS if name in options}
    unchecked = {"ssl_cert_reqs": ssl.CERT_NONE, "ssl_check_hostname": False}
    ignored = [f"{name}={given[name]}" for name, off in unchecked.items() if tls.get(name) == off]
    return RedisUrl(options, _checked(tls) if url.scheme == "rediss" else {}, ignored)


def _query(query: str, scheme: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for spelling, value in parse_qsl(query):
        name = "db" if spelling == "virtual_host" else spelling
        if (name in _TLS or name in ("ssl", "tls")) and scheme != "rediss":
            raise _refusal(f"{name} is for TLS, which {scheme}:// does not use. Begin with rediss://, or remove it.")
        if name not in (known := (*_LOGIN, *_TUNING, *_TLS)):
            raise _refusal(f"Mulligan cannot use the option {quote(name)}. Remove it.{suggest(name, known)}")
        if given.setdefault(name, value) != value:
            raise _refusal(f"It gives two values for {name}. Keep one.")
    return given


def _value(name: str, text: str) -> Any:
    if name == "ssl_cert_reqs":
        # redis-py writes `required`, and Celery `CERT_REQUIRED`.
        if (mode := ssl.VerifyMode.__members__.get(f"CERT_{text.upper().rpartition('CERT_')[2]}")) is None:
            raise _refusal(f"ssl_cert_reqs cannot be {quote(text)}. Write required, or remove it.")
        return mode
    if name == "ssl_min_version":
        for number, version in _TLS_VERSIONS.items():
            if text.lower().removeprefix("tlsv").replace("_", ".") == number:
                return version
        if text not in [str(version.value) for version in ssl.TLSVersion]:
            raise _refusal(f"ssl_min_version cannot be {quote(text)}. Write 1.2 or 1.3.")
    try:
        value = parse_url(f"redis://?{urlencode({name: text})}")[name]
        if name == "encoding":
            codecs.lookup(text)
        elif name in _RANGES:
            float(value)  # older versions of redis-py leave some of these as text
    except (ValueError, LookupError):
        raise _refusal(f"{name} cannot be {quote(text)}. Write it as redis-py documents it, or remove it.") from None
    if name in _RANGES:
        least, most = _RANGES[name]
        if not least <= float(value) <= most:
            raise _refusal(f"{name} cannot be {text}. Give a number from {least} to {most}.")
    return value


def _checked(tls: dict[str, Any]) -> dict[str, Any]:
    if "ssl_keyfile" in tls and "ssl_certfile" not in tls:
        raise _refusal("It has ssl_keyfile but no ssl_certfile. Add the certificate that belongs to the key.")
    # Without any password, OpenSSL would ask on the terminal for that of an encrypted key.
    return {"ssl_password": ""} | tls | {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


def _refusal(message: str) -> ConfigError:
    return ConfigError(f"MULLIGAN_REDIS_URL: {message}")
