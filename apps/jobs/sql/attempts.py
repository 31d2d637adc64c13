"""The attempts that the scheduler reads for each report, heartbeat and failure."""

from collections.abc import Collection, Mapping

from apps.jobs.models import Attempt
from apps.jobs.sql import rows
from apps.jobs.sql.statements import fetch, listed, one_of


def by_assignment(numbers: Mapping[str, Collection[int]]) -> list[Attempt]:
    """`numbers` holds the assignment numbers of each incarnation of a worker."""
    if not numbers:
        return []
    wanted = " OR ".join([f"(incarnation = %s AND {one_of('assignment')})"] * len(numbers))
    params = [part for incarnation, own in numbers.items() for part in (incarnation, listed(own))]
    return rows.read(Attempt, fetch(*rows.query(Attempt, wanted, params), is_uneven=True))


def live_on(incarnations: Collection[str]) -> list[Attempt]:
    if not incarnations:
        return []
    # As an expression, so that the index of live attempts is used, and not that of all that a worker ever ran.
    wanted = f"incarnation || '' IN ({', '.join(['%s'] * len(incarnations))}) AND ended_at IS NULL"
    return rows.read(Attempt, fetch(*rows.query(Attempt, wanted, list(incarnations))))


def without_cause(most: int) -> list[Attempt]:
    """The oldest failed attempts that have not been given a cause yet."""
    return rows.read(Attempt, fetch(*rows.query(Attempt, f"needs_cause ORDER BY id LIMIT {most}")))
