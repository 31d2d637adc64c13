"""The due tasks of each lane. `queries.backlog` turns these records into what the planner takes."""

from collections.abc import Collection

from apps.jobs.models import Task
from apps.jobs.sql.statements import Records, fetch, listed, one_of

# Hops from each lane's first task to the next lane's, so the cost follows the lanes, not the tasks.
_HEADS = """
    WITH RECURSIVE firsts(id, position) AS (
        SELECT (
            SELECT id FROM jobs_task WHERE lane IS NOT NULL AND parked = %s AND lane > %s
            ORDER BY lane, priority DESC, job_id, id LIMIT 1
        ), 1
        UNION ALL
        SELECT (
            SELECT id FROM jobs_task WHERE lane IS NOT NULL AND parked = %s AND lane > previous.lane
            ORDER BY lane, priority DESC, job_id, id LIMIT 1
        ), position + 1
        FROM firsts JOIN jobs_task previous ON previous.id = firsts.id WHERE position < %s
    )
    SELECT task.id, lane, queue, priority, job_id, CAST(due_at AS text)
    FROM firsts JOIN jobs_task task ON task.id = firsts.id ORDER BY position
"""
_FIRST_PARKED = """
    SELECT id FROM jobs_task WHERE lane IS NOT NULL AND parked = %s AND lane = wanted.lane
    ORDER BY priority DESC, job_id, id LIMIT 1
"""
_CANDIDATES = """
    SELECT task.id, job_id, task.priority, failed_on, following, max_running, is_capped, CAST(due_at AS text)
    FROM jobs_task task JOIN jobs_job job ON job.id = job_id
"""


def heads(parked: bool, after: str, most: int) -> Records:
    """The first task of each lane whose key follows `after`."""
    # Not prepared: a plan that was made for a small table would read all of it again for each lane.
    return fetch(_HEADS, [parked, after, parked, most], is_uneven=True)


def parked_firsts(keys: Collection[str]) -> dict[str, int]:
    """The id of the first parked task of each of these lanes that has one."""
    wanted = f"WITH wanted(lane) AS (VALUES {', '.join(['(%s)'] * len(keys))})"
    found = fetch(f"{wanted} SELECT lane, ({_FIRST_PARKED}) FROM wanted", [*keys, True], is_uneven=True)
    return {lane: task for lane, task in found if task}


def candidates(ids: Collection[int]) -> Records:
    return fetch(f"{_CANDIDATES} WHERE {one_of('task.id')}", [listed(ids)]) if ids else []


def candidates_behind(first: Task, most: int) -> Records:
    """The other tasks of its lane, in the order in which they start."""
    others = "parked = %s AND lane = %s AND task.id <> %s ORDER BY task.priority DESC, job_id, task.id"
    return fetch(f"{_CANDIDATES} WHERE {others} LIMIT %s", [first.parked, first.lane, first.pk, most])
