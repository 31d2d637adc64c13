"""Whether the SQLite that this Python uses can hold Mulligan's database."""

from contextlib import closing

from controlplane import config
from controlplane.findings import Finding

_OLDEST = (3, 31)  # Django's own floor
_VARIABLES = 32_766  # the default from 3.32 on


def is_configured() -> bool:
    return config.setting("DATABASE_URL", "sqlite://").startswith("sqlite://")


def check_library() -> list[Finding]:
    if not (error := _error()):
        return []
    advice = "Use a Python with a newer SQLite, or set MULLIGAN_DATABASE_URL to a PostgreSQL database."
    return [Finding("error", f"{error} {advice}", is_fatal=True)]


def _error() -> str:
    try:
        import sqlite3
    except ImportError:
        return "This Python was built without SQLite."
    name = f"SQLite {sqlite3.sqlite_version}"
    if sqlite3.sqlite_version_info < _OLDEST:
        return f"{name} is too old: Mulligan needs {'.'.join(map(str, _OLDEST))} or newer."
    with closing(sqlite3.connect(":memory:")) as database:
        if (most := database.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)) < _VARIABLES:
            return f"{name} allows {most:,} variables in a statement, and Mulligan needs {_VARIABLES:,}."
        try:
            database.execute("SELECT value FROM json_each('[]')")
        except sqlite3.DatabaseError:
            return f"{name} was built without JSON support, which Mulligan needs."
    return ""
