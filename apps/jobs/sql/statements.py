"""Running SQL. PostgreSQL takes longer to plan most of these statements than to run them, so they are prepared."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import psycopg
from django.db import DEFAULT_DB_ALIAS, connections

from apps.common.database import is_direct, on_postgresql

Records = list[tuple[Any, ...]]
Statement = tuple[str, Sequence[Any]]

_PREPARED_AFTER = 2  # runs
# A plan suits the size that its tables had, and they can grow much faster than they are analysed.
_PLANS_LAST = 10.0
# Longer parameters stand for many rows. Planning is then a small part, and a plan made for a few would be slow.
_LONGEST_PARAMETERS = 3000


@dataclass(slots=True)
class _Session:
    is_direct: bool
    planned_at: float


_sessions: WeakKeyDictionary[psycopg.Connection[Any], _Session] = WeakKeyDictionary()


def fetch(statement: str, params: Sequence[Any] | dict[str, datetime] = (), is_uneven: bool = False) -> Records:
    """A statement is uneven if some values match far more rows than others, so that no one plan suits all."""
    database = connections[DEFAULT_DB_ALIAS]
    with database.cursor() as cursor, database.wrap_database_errors:
        if not on_postgresql():
            adapt = database.ops.adapt_datetimefield_value
            stored: Any = {name: adapt(at) for name, at in params.items()} if isinstance(params, dict) else params
            cursor.execute(statement, stored)
        elif is_uneven or database.queries_logged:  # the log would have no text for a prepared one
            cursor.execute(statement, params)
        else:
            with _preparing(database.connection, params) as cursor.cursor:  # Django's own puts the values in the SQL
                cursor.execute(statement, params)
                return list(cursor.cursor.fetchall())
        return list(cursor.fetchall())


def fetch_each(*statements: Statement) -> list[Records]:
    """In one round trip, which saves the caller more than preparing them would."""
    if not on_postgresql():
        return [fetch(*statement) for statement in statements]
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(";".join(sql for sql, _ in statements), [param for _, own in statements for param in own])
        return [result.fetchall() for result in cursor.results()]


@contextmanager
def _preparing(connection: psycopg.Connection[Any], params: Any) -> Iterator[psycopg.Cursor[Any]]:
    if (session := _sessions.get(connection)) is None:
        # Behind a pooler, each transaction may meet a session that has prepared nothing.
        session = _sessions[connection] = _Session(is_direct(connection), time.monotonic())
    elif session.is_direct and time.monotonic() - session.planned_at > _PLANS_LAST:
        connection.execute("DISCARD PLANS")
        session.planned_at = time.monotonic()
    is_short = sum(len(param) for param in params if isinstance(param, str)) <= _LONGEST_PARAMETERS
    connection.prepare_threshold = _PREPARED_AFTER if session.is_direct and is_short else None
    try:
        yield psycopg.Cursor(connection)
    finally:
        connection.prepare_threshold = None  # or psycopg would keep the text of Django's statements, logs and all


def one_of(column: str) -> str:
    """For integers: a condition whose parameter is what `listed` gives."""
    return f"{column} = ANY(%s::bigint[])" if on_postgresql() else f"{column} IN (SELECT value FROM json_each(%s))"


def listed(values: Collection[Any]) -> Any:
    numbers = msgspec.json.encode(list(values)).decode()
    return f"{{{numbers[1:-1]}}}" if on_postgresql() else numbers


def one_of_texts(column: str) -> str:
    """A condition whose parameter is what `as_texts` gives."""
    if on_postgresql():
        return f"{column} = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))"
    return f"{column} IN (SELECT value FROM json_each(%s))"


def as_texts(values: Collection[str]) -> str:
    return msgspec.json.encode(list(values)).decode()
