"""The seven tables that every plan starts from, in one round trip."""

from typing import NamedTuple

from apps.jobs.sql import rows
from apps.jobs.sql.statements import Records, fetch_each
from apps.queues.models import Breaker, Queue
from apps.workers.models import Lease, Quarantine, Worker

_LIVE = """
    SELECT job_id, task_index, worker, queue, cpus, memory, gpus, app, is_ahead AND started_at IS NULL, withheld
    FROM jobs_attempt WHERE ended_at IS NULL
"""


class ClusterRows(NamedTuple):
    """What `read_cluster` finds. Live attempts are plain records, with the columns of `_LIVE`."""

    live_attempts: Records
    online_workers: list[Worker]
    quarantines: list[Quarantine]
    queues: list[Queue]
    breakers: list[Breaker]
    leases: list[Lease]
    app_rate_limits: dict[str, str]


def read_cluster() -> ClusterRows:
    live, online, held, all_queues, tripped, leases, limited = fetch_each(
        (_LIVE, ()),
        rows.query(Worker, "presence = 'online'"),
        rows.query(Quarantine, "ended_at IS NULL"),
        rows.query(Queue, "true"),
        rows.query(Breaker, "true"),
        rows.query(Lease, "true"),
        ("SELECT name, rate_limit FROM catalog_app WHERE rate_limit IS NOT NULL", ()),
    )
    return ClusterRows(
        live,
        rows.read(Worker, online),
        rows.read(Quarantine, held),
        rows.read(Queue, all_queues),
        rows.read(Breaker, tripped),
        rows.read(Lease, leases),
        dict(limited),
    )
