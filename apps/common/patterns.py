"""Replacing what a regular expression matches, in either database."""

import re
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Expression, Func, TextField, Value


class Replaced(Func):
    """Every match, ignoring case. Keep to the syntax that Python and PostgreSQL share."""

    function = "regexp_replace"
    output_field = TextField()

    def __init__(self, text: Expression, pattern: str, replacement: str = "") -> None:
        super().__init__(text, Value(pattern), Value(replacement), Value("gi"))


def add_to_sqlite(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    if connection.vendor == "sqlite":
        connection.connection.create_function(Replaced.function, 4, _replace, deterministic=True)


def _replace(text: str | None, pattern: str, replacement: str, flags: str) -> str | None:
    return text and re.sub(pattern, replacement, text, flags=re.IGNORECASE)
