from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection


@contextmanager
def read_only() -> Iterator[None]:
    """The database refuses every write in this block. It may stand inside a transaction that writes."""
    connection.ensure_connection()
    session = connection.connection
    if connection.vendor == "postgresql":
        with connection.wrap_database_errors, session.transaction(force_rollback=True):  # which undoes the setting
            session.execute("SET LOCAL transaction_read_only = on")
            yield
    else:  # with no transaction, which would take SQLite's write lock
        session.execute("PRAGMA query_only = ON")
        try:
            yield
        finally:
            session.execute("PRAGMA query_only = OFF")
