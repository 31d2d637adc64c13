"""The jobs that fail because another has, at any depth. The ORM cannot write a recursive query."""

from apps.jobs.sql.statements import fetch

# A pending job that needs a success which it has not seen is about to fail: an end reaches its dependants in batches.
_BELOW = """
    WITH RECURSIVE below (id) AS (
        SELECT CAST(%s AS bigint)
        UNION
        SELECT job.id FROM below
        JOIN jobs_dependency link ON link.parent_id = below.id
        JOIN jobs_job job ON job.id = link.job_id
        WHERE (link."on" = 'success' AND link.result <> 'succeeded'
                AND (job.end_code = 'dependency_failed' OR job.state = 'pending'))
            OR (link."on" = 'failure' AND link.result NOT IN ('', 'failed') AND job.end_code = 'dependency_failed')
    )
    SELECT id FROM below WHERE id <> %s LIMIT %s
"""


def failed_because_of(job: int, most: int = 2**31 - 1) -> list[int]:
    """In the order of their ids, in which each comes after all that it depends on."""
    return sorted(found for (found,) in fetch(_BELOW, [job, job, most], is_uneven=True))
