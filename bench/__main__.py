"""See scripts/bench."""

import argparse
import io
import statistics
from collections import defaultdict
from contextlib import redirect_stdout
from functools import partial

import psycopg

from bench import celery_tasks, functions, keys, others, ours, rivals, scale, simulated, workflows
from bench.common import JOBS
from tests.support.cluster import Seed
from tests.support.servers import Postgres

_RETRYING = {"retry.local": 1, "backoff.base": 0}
# Each gives a number, or several by name.
MEASURES = {
    "drain": ours.drain,
    "celery-prefork": rivals.celery_drain,
    "celery-threads": partial(rivals.celery_drain, pool="threads"),
    "procrastinate": rivals.procrastinate_drain,
    "hyperqueue": rivals.hyperqueue_drain,
    "array": partial(ours.drain, count=1, array={"size": JOBS}),
    "retrying": partial(ours.drain, app="second-time", policy=_RETRYING),
    "blocked": partial(ours.drain, blocked=JOBS),
    "blocked-backoff": partial(ours.drain, blocked=JOBS, policy={"scheduling_backoff.enabled": True}),
    "keys": keys.drain,
    "one-key": partial(keys.drain, is_one_key=True),
    "beside-keys": keys.drain_beside,
    "beside-one-key": partial(keys.drain_beside, is_one_key=True),
    "deep": scale.deep_drain,
    "latency-ms": ours.latency,
    "celery-results-latency-ms": rivals.celery_results_latency,
    "bulk": ours.bulk_rate,
    "celery-delay": rivals.celery_delay_rate,
    "post": ours.single_rate,
    "drf-post": rivals.drf_post_rate,
    "drf-post-hosted": partial(rivals.drf_post_rate, is_hosted=True),
    "function": functions.drain,
    "function-array": partial(functions.drain, as_array=True),
    "function-celery": partial(functions.peer_drain, peer="celery"),
    "function-dramatiq": partial(functions.peer_drain, peer="dramatiq"),
    "heavy": partial(functions.drain, work="heavy"),
    "heavy-celery": partial(functions.peer_drain, peer="celery", work="heavy"),
    "heavy-dramatiq": partial(functions.peer_drain, peer="dramatiq", work="heavy"),
    "call-ms": functions.call_time,
    "call-in-a-row-ms": partial(functions.call_time, pause=0),
    "call-celery-ms": functions.celery_call_time,
    "call-celery-results-ms": functions.celery_results_call_time,
    "heavy-call-ms": partial(functions.call_time, work="heavy"),
    "heavy-call-celery-ms": partial(functions.celery_call_time, work="heavy"),
    "function-cost": functions.cost,
    "function-array-cost": partial(functions.cost, as_array=True),
    "function-memory": functions.memory,
    "task": celery_tasks.under_mulligan,
    "task-celery": celery_tasks.under_celery,
    "task-celery-results": partial(celery_tasks.under_celery, with_results=True),
    "step-ms": workflows.step_times,
    "cost": ours.cost,
    "lateness": others.lateness,
    "retime": scale.retime,
    "allreduce": others.allreduce,
    "idle": others.idle,
    "simulated": simulated.simulated,
}
RATIOS = [
    *((ours, peer) for ours in ("drain", "array") for peer in ("best celery", "procrastinate", "hyperqueue")),
    *(
        (other, "drain")
        for other in ("retrying", "blocked", "blocked-backoff", "beside-keys", "beside-one-key", "deep")
    ),
    ("deep scheduler MB", "drain scheduler MB"),
    ("latency-ms", "celery-results-latency-ms"),
    ("bulk", "celery-delay"),
    *((ours, f"function-{peer}") for ours in ("function", "function-array") for peer in ("celery", "dramatiq")),
    *(("call-ms", peer) for peer in ("call-celery-ms", "call-celery-results-ms")),
    *(("task", peer) for peer in ("task-celery", "task-celery-results")),
    *((f"step-ms {shape} of 1,000", f"step-ms {shape} of 100") for shape in ("chain", "fan")),
]


def report(results: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(values) for name, values in results.items()}
    print(f"\n{'':44}{'median':>10}   least to most")
    for name, values in results.items():
        print(f"{name:44}{medians[name]:10,.2f}   {min(values):,.1f} to {max(values):,.1f}, in {len(values)} runs")
    if pools := [medians[name] for name in ("celery-prefork", "celery-threads") if name in medians]:
        medians["best celery"] = max(pools)
    for over, under in RATIOS:
        if over in medians and under in medians:
            print(f"{over} / {under}: {medians[over] / medians[under]:.2f}")


def tidy(postgres: Postgres) -> None:
    """Or one measure's vacuum and checkpoint would fall into the next."""
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as server:
        kept = f"^(seed|postgres|template|{scale.KEPT})"
        for (name,) in server.execute("SELECT datname FROM pg_database WHERE datname !~ %s", [kept]).fetchall():
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")
        server.execute("CHECKPOINT")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench")
    parser.add_argument("measures", nargs="*", help=f"by default all: {', '.join(MEASURES)}")
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    if unknown := set(given.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}")
    results = defaultdict(list)
    with Postgres(is_durable=True) as postgres, Seed(postgres) as seed:
        for _ in range(given.runs):  # in turn, so that a slow spell of the machine hits all alike
            for name in given.measures or MEASURES:
                with redirect_stdout(io.StringIO()):  # the helpers print what their processes logged
                    found = MEASURES[name](seed)
                tidy(postgres)
                for part, value in (found if isinstance(found, dict) else {"": found}).items():
                    results[label := f"{name} {part}".strip()].append(value)
                    print(f"{label}: {value:,.2f}", flush=True)
    report(results)


main()
