"""The jobs that hold concurrency keys or wait for them, for many keys in one query."""

from collections.abc import Collection

from apps.common.database import on_postgresql
from apps.jobs.sql.statements import fetch
from controlplane.core.scheduling.concurrency import MAX_LIMIT, Contender

_COLUMNS = "id, priority, concurrency_limit, started_at IS NOT NULL AS has_started"
_FIRST = """
    FROM jobs_job WHERE key_claim IS NOT NULL AND holds_key = %s AND key_claim = wanted.claim
    ORDER BY priority DESC, id LIMIT %s
"""
_ON_POSTGRESQL = f"SELECT claim, job.* FROM wanted, LATERAL (SELECT {_COLUMNS} {_FIRST}) job"
_ON_SQLITE = f"SELECT claim, {_COLUMNS} FROM wanted CROSS JOIN jobs_job job WHERE job.id IN (SELECT id {_FIRST})"


def holders(claims: Collection[str], most: int = MAX_LIMIT) -> dict[str, list[Contender]]:
    return _first(claims, True, most)


def waiters(claims: Collection[str], most: int) -> dict[str, list[Contender]]:
    """The first of each key that has any, in their order. It reads no further, however many wait."""
    return _first(claims, False, most)


def _first(claims: Collection[str], holds: bool, most: int) -> dict[str, list[Contender]]:
    if not claims:
        return {}
    wanted = f"WITH wanted(claim) AS (VALUES {', '.join(['(%s)'] * len(claims))})"
    statement = f"{wanted} {_ON_POSTGRESQL if on_postgresql() else _ON_SQLITE}"
    found: dict[str, list[Contender]] = {}
    for claim, job, priority, limit, has_started in fetch(statement, [*claims, holds, most], is_uneven=True):
        found.setdefault(claim, []).append(Contender(job, priority, limit, bool(has_started)))
    return {claim: sorted(own, key=lambda each: each.rank) for claim, own in found.items()}
