"""Starting Django for the commands that work on the database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import django
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
from django.utils.module_loading import import_string

from controlplane import config, findings, logs, mounts, sqlite
from controlplane.config import ConfigError

_OLD_SCHEDULER = (
    "A scheduler of an earlier release still leads. Replace it now: until then, what ends may be missing from the "
    "charts and the failure causes."
)


@contextmanager
def _django() -> Iterator[None]:
    os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
    logs.configure()
    if sqlite.is_configured():
        findings.announce(sqlite.check_library())
    django.setup()
    try:
        yield
    except OperationalError as error:
        cause = " ".join(str(error).split())
        raise ConfigError(f"Cannot use the database: {cause}\nCheck MULLIGAN_DATABASE_URL.") from error


def migrate() -> None:
    with _django():
        is_needed = _lacks_migrations()
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        if is_needed and import_string("apps.workers.models.Lease").is_held(timezone.now()):
            findings.announce([findings.Finding("warning", _OLD_SCHEDULER)])


def announce_problems(needs_redis: bool) -> None:
    """For a process that starts. Web accepts jobs with any Redis or none, so it only says what is wrong."""
    from controlplane.wire.checks import check_redis

    announce_database_problems()
    found = check_redis(config.redis_url())
    findings.announce(found if needs_redis else [finding._replace(is_fatal=False) for finding in found])


def announce_database_problems() -> None:
    with _django():
        findings.announce([*load("apps.common.database.check_database")(), *mounts.check_data_folder()])


def back_up(file: Path) -> None:
    with _django():
        if connection.vendor != "sqlite":
            raise ConfigError("This copies only SQLite. For PostgreSQL, use `pg_dump --format=custom`.")
        try:
            file.touch(0o600, exist_ok=False)
            connection.cursor().execute("VACUUM INTO %s", [str(file)])
        except OSError as error:
            raise ConfigError(f"Cannot make {file}: {error.strerror}.") from None


def load(dotted_name: str) -> Any:
    """Something from the apps, once the database is known to be ready for it."""
    _require_database()
    return import_string(dotted_name)


@cache
def _require_database() -> None:
    with _django():
        if _lacks_migrations():
            raise ConfigError("The database is not set up for this release. Run `mulligan migrate` first.")


def _lacks_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
