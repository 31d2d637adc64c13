"""The names by which a rule or a filter refers to exception classes."""

from collections.abc import Iterable

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote

_LONGEST = 300
# Names in the standard library for a class that calls itself otherwise, in some or all versions of Python.
_ALIASES = {
    **dict.fromkeys(("IOError", "EnvironmentError", "os.error", "select.error", "socket.error"), "builtins.OSError"),
    **dict.fromkeys(("builtins.IOError", "builtins.EnvironmentError", "mmap.error"), "builtins.OSError"),
    **dict.fromkeys(("socket.timeout", "asyncio.TimeoutError", "futures.TimeoutError"), "builtins.TimeoutError"),
    "asyncio.exceptions.TimeoutError": "builtins.TimeoutError",
    "concurrent.futures.TimeoutError": "builtins.TimeoutError",
    "http.client.error": "http.client.HTTPException",
    "re.error": "re.PatternError",
    "re.PatternError": "re.error",
    "ssl.CertificateError": "ssl.SSLCertVerificationError",
    "threading.ThreadError": "builtins.RuntimeError",
    "xml.parsers.expat.error": "xml.parsers.expat.ExpatError",
    "zipfile.BadZipfile": "zipfile.BadZipFile",
}


def read_name(value: object) -> str:
    name = values.text(value).strip()
    if len(name) > _LONGEST or not all(part.isidentifier() for part in name.split(".")):
        raise BadValue(f"{quote(value)} is not the name of a class. Give one like ConnectionError or requests.Timeout.")
    return name


def name_for(path: str) -> str:
    """A name that matches this class. That of a class made in a function has a part that is no identifier."""
    return ".".join(part for part in path.split(".") if part.isidentifier())


def spellings(name: str) -> list[str]:
    return [name, _ALIASES[name]] if name in _ALIASES else [name]


def any_matches(names: Iterable[str], classes: Iterable[str]) -> bool:
    wanted = [spelling for name in names for spelling in spellings(name)]
    return any(_matches(name, path) for path in classes for name in wanted)


def _matches(name: str, path: str) -> bool:
    """Libraries export a class from above the module that defines it, so a name may leave out parts of the path."""
    (*given, last), (*modules, own) = name.split("."), path.split(".")
    remaining = (part.lstrip("_") for part in modules or ["builtins"])
    return last == own and all(part.lstrip("_") in remaining for part in given)
