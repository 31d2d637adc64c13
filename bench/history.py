"""A long history: a few real jobs, copied many times over four weeks."""

import psycopg

from tests.support.cluster import Cluster, Seed
from tests.support.waiting import until

FOUNDERS = 200
_WEEKS = 4 * 7 * 86400
_TABLES = ("jobs_job", "jobs_task", "jobs_attempt", "jobs_event", "jobs_tag", "jobs_logchunk")
_ROLL_UPS = """
    TRUNCATE history_jobcount, history_activity, history_retrytally, failures_tally, failures_sighting,
        trends_timing;
    INSERT INTO history_jobcount (queue, state, app, change)
        SELECT queue, state, CASE WHEN state IN ('pending', 'backoff') THEN app_id ELSE '' END, count(*)
        FROM jobs_job GROUP BY 1, 2, 3;
    CREATE TEMP TABLE sums AS
        SELECT span, date_bin(span * interval '1s', ended_at, 'epoch') slot, queue, app, worker, cause_id, retry,
            in_place, coalesce(decision->>'action', 'none') AS action, count(*) n
        FROM jobs_attempt, unnest(ARRAY[60, 3600]) span WHERE span = 3600 OR ended_at > now() - interval '3h'
        GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9;
    INSERT INTO history_activity ("of", name, job_queue, span, slot, succeeded, retried, failed)
        SELECT kind, name, job_queue, span, slot, sum(n * (action = 'none')::int),
            sum(n * (action NOT IN ('none', 'fail'))::int), sum(n * (action = 'fail')::int)
        FROM sums, LATERAL (VALUES ('all', '', ''), ('queue', queue, queue), ('worker', worker, ''),
            ('app', app, queue)) names (kind, name, job_queue)
        GROUP BY 1, 2, 3, 4, 5;
    INSERT INTO history_retrytally (span, slot, queue, job_queue, app, worker, retry, in_place, tried, saved, wasted)
        SELECT span, slot, queue, queue, app, worker, retry, in_place, sum(n), sum(n * (action = 'none')::int), 0
        FROM sums WHERE retry > 0 GROUP BY 1, 2, 3, 5, 6, 7, 8;
    -- Each histogram has 150 buckets, as if the durations spread from 1 s to 7 min.
    INSERT INTO trends_timing ("of", name, job_queue, span, slot, waits, run_times, samples, waiting, running)
        SELECT kind, name, job_queue, width, date_bin(width * interval '1s', slot, 'epoch'), counts, counts,
            (kind = 'all')::int, sum(n), sum(n)
        FROM sums, LATERAL (VALUES ('all', '', ''), ('queue', split_part(queue, '.', 1), ''), ('app', app, ''),
            ('app', app, queue)) names (kind, name, job_queue),
            (SELECT jsonb_agg(CASE WHEN k % 2 = 0 THEN k / 2 ELSE 9 END) FROM generate_series(346, 645) k) w (spread),
            unnest(CASE WHEN span = 60 THEN ARRAY[60] ELSE ARRAY[3600, 86400] END) width,
            LATERAL (SELECT CASE WHEN kind = 'all' THEN '[]' ELSE spread END) own (counts)
        GROUP BY 1, 2, 3, 4, 5, 6;
    INSERT INTO failures_tally (span, slot, cause_id, queue, job_queue, worker, count)
        SELECT span, slot, cause_id, queue, queue, worker, sum(n) FROM sums WHERE cause_id > 0 GROUP BY 1, 2, 3, 4, 6;
    INSERT INTO failures_sighting (cause_id, queue, first_seen, last_seen, sample)
        SELECT DISTINCT cause_id, queue, first_seen, last_seen, sample FROM sums JOIN failures_cause ON id = cause_id;
"""


def run_founders(seed: Seed) -> str:
    """Jobs of two attempts on average, of which 2% still wait. Returns the name of their database."""
    retrying = {"retry.local": 1, "retry.reput": 1, "backoff.base": 0}
    flaky, broken = '[ "$MULLIGAN_ATTEMPT" = 2 ] || { echo "reset by $$" >&2; exit 1; }', "echo bad row >&2; exit 3"
    with Cluster(seed) as cluster:
        cluster.start_workers(a=[], b=[], c=[], d=[])
        cluster.api.patch("policies/global/", {"values": retrying | {"quarantine.enabled": False}})
        for queue in ("etl.nightly", "etl.hourly", "unused"):
            cluster.api.post("queues/", {"name": queue})
        cluster.api.post("apps/", cluster.app | {"name": "rare"})
        cluster.submit_many(33, "true")
        trivial = {"app": "script", "params": {"script": "true"}}
        cluster.api.post("schedules/", {"name": "yearly", "cron": "@yearly", "job": trivial})
        cluster.api.post("workflows/", {"name": "flow", "steps": [trivial | {"name": "only"}]})
        cluster.api.post("workflows/flow/runs/")
        cluster.submit_many(100, flaky, queue="etl.hourly")
        cluster.submit_many(42, flaky, queue="etl.nightly", tags=["nightly"], name="sales report")
        cluster.submit_many(18, broken, queue="etl.nightly")
        cluster.submit_many(2, broken, app="rare")
        cluster.submit_many(2, broken, policy={"backoff.base": "1h", "backoff.jitter": "none"})
        cluster.submit_many(2, requires={"gpus": 1})
        until(lambda: sum(cause["count"] for cause in cluster.api.all("failures/")) == 224, seconds=120)
        until(lambda: len(cluster.api.all("jobs/?state=pending,running")) == 2)
        return str(cluster.env["MULLIGAN_DATABASE_URL"].rpartition("/")[2])


def grow(url: str, copies: int, over: float = _WEEKS, then: str = "", edit: str = "") -> None:
    """`edit` is SQL that runs before the indexes and roll-ups are made, and `then` after."""
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("SET session_replication_role = replica; SET maintenance_work_mem = '512MB'")
        strides = {
            table: database.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchall()[0][0] for table in _TABLES
        }
        indexes = database.execute(
            "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = ANY(%s) "
            "AND indexname NOT IN (SELECT conname FROM pg_constraint)",
            [list(_TABLES)],
        ).fetchall()
        for name, _ in indexes:
            database.execute(f"DROP INDEX {name}")
        for table in _TABLES:
            columns = database.execute(
                "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = %s "
                "ORDER BY ordinal_position",
                [table],
            ).fetchall()
            cells = ", ".join(_copied(table, name, kind, strides, copies, over) for name, kind in columns)
            database.execute(f"CREATE TEMP TABLE founders AS SELECT * FROM {table} ORDER BY id; DELETE FROM {table}")
            database.execute(
                f"INSERT INTO {table} SELECT copy.* FROM generate_series(0, {copies - 1}) k, "
                f"LATERAL (SELECT {cells} FROM founders OFFSET 0) copy; DROP TABLE founders"
            )
            database.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
        if edit:
            database.execute(edit)
        for _, definition in indexes:
            database.execute(definition)
        database.execute(_ROLL_UPS + then)
        database.execute("VACUUM ANALYZE")
        print(*(f"{database.execute(f'SELECT count(*) FROM {t}').fetchall()[0][0]:,} {t}" for t in _TABLES), sep="; ")


def _copied(table: str, column: str, kind: str, strides: dict[str, int], copies: int, over: float) -> str:
    """The column's value in copy k."""
    if stride := strides.get(table if column == "id" else f"jobs_{column.removesuffix('_id')}"):
        return f"{column} + k * {stride}"
    if column == "assignment":
        return f"assignment + k * {strides['jobs_attempt']}"
    if kind.startswith("timestamp") and column not in ("due_at", "wake_at"):
        return f"{column} - ({copies - 1} - k) * interval '{over / copies:f}s'"
    return f'"{column}"'
