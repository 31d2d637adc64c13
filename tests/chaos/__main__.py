"""A long run of the fault harness. See scripts/chaos."""

import argparse
import sys
from contextlib import ExitStack

from tests.chaos.faults import kill_leader
from tests.chaos.storm import run_storm
from tests.support.cluster import Seed
from tests.support.servers import Postgres

parser = argparse.ArgumentParser("scripts/chaos")
parser.add_argument("--database", choices=["postgresql", "sqlite"], action="append", help="by default both, in turn")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--celery", action="store_true", help="the jobs are a Celery project's tasks, and no others")
parser.add_argument("--jobs", type=int, help="by default 10,000, or 3,000 with --celery")
parser.add_argument("--tasks", type=int, default=0, help="of a Celery project, on top of the jobs")
parser.add_argument("--faults", type=int, help="by default 220, or 48 with --celery")
parser.add_argument("--runs", type=int, help="of a workflow, on top of the jobs; by default one for every 20 jobs")
parser.add_argument("--scheduler-only", action="store_true", help="every fault kills the leading scheduler")
parser.add_argument("--short-jobs", action="store_true", help="only those that are sent ahead")
parser.add_argument("--without-duplicate-check", action="store_true", help="shows that the harness can fail")
given = parser.parse_args()
if given.celery and (given.short_jobs or given.runs or given.tasks):
    parser.error("--celery does not go with --short-jobs, --runs or --tasks.")
if given.celery:
    work = {"tasks": given.jobs or 3000, "faults": given.faults or 48}
else:
    work = {"jobs": given.jobs or 10_000, "tasks": given.tasks, "faults": given.faults or 220}
    work |= {"is_short": given.short_jobs, "workflow_runs": given.runs}
only = [kill_leader] if given.scheduler_only else None

is_sound = True
for database in given.database or ["postgresql", "sqlite"]:
    with ExitStack() as cleanup:
        seed = cleanup.enter_context(Seed(cleanup.enter_context(Postgres()) if database == "postgresql" else None))
        verdict = run_storm(seed, given.seed, sabotage=given.without_duplicate_check, only=only, **work)
    print(f"{database}, seed {given.seed}: {verdict}", flush=True)
    is_sound &= not verdict.broken
sys.exit(not is_sound)
