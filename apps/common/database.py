"""What Mulligan expects of its database's settings: it sets those that it can, and reports the rest."""

from functools import cache
from pathlib import Path
from typing import Any

import psycopg
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from controlplane import config, mounts
from controlplane.findings import Finding

# Poolers do not keep these apart for each client, so behind one they would reach other clients' sessions.
_FOR_OWN_SESSION = "SET default_transaction_isolation = 'read committed'; SET extra_float_digits = 3"


def set_up_session(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    """With SET, because poolers refuse options at connection. Django sees to TimeZone and client_encoding."""
    if connection.vendor != "postgresql":
        return
    session = connection.connection
    with connection.wrap_database_errors:
        if not (session.info.parameter_status("DateStyle") or "").startswith("ISO"):
            session.execute("SET DateStyle = ISO")
        if is_direct(session):
            session.execute(_FOR_OWN_SESSION)


def check_database() -> list[Finding]:
    return [Finding("warning", message) for message in (_of_postgresql() if on_postgresql() else _of_sqlite())]


def _of_postgresql() -> list[str]:
    found = []
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('server_encoding'), current_setting('default_transaction_isolation')")
        encoding, isolation = cursor.fetchone()
    if encoding != "UTF8":
        found.append(
            f"The database's encoding is {encoding}, so jobs and results with text beyond ASCII can fail to be stored. "
            "Move to one made with `createdb --encoding=UTF8 --template=template0`."
        )
    if isolation in ("repeatable read", "serializable"):
        found.append(
            f"default_transaction_isolation is {isolation}, under which writes that meet can fail. Behind a pooler "
            "Mulligan cannot change it: run `ALTER ROLE ... SET default_transaction_isolation = 'read committed'`."
        )
    return found


def _of_sqlite() -> list[str]:
    file = Path(connection.settings_dict["NAME"]).resolve()
    # In the data folder, the warning about that covers it.
    if file.parent == config.data_dir().resolve() or not (kind := mounts.network_file_system(file)):
        return []
    return [
        f"{file} is on a network file system ({kind}). Locks are not reliable there, so SQLite can be damaged. "
        "Move it to a local disk, or use PostgreSQL."
    ]


@cache
def on_postgresql() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def is_direct(connection: psycopg.Connection[Any]) -> bool:
    """Whether it has a session to itself. A pooler gives out process ids of its own."""
    return connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,)
