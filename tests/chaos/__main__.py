"""A long run of the fault harness. See scripts/chaos."""

import argparse
import sys
from contextlib import ExitStack

from tests.chaos.storm import run_storm
from tests.support.cluster import Seed
from tests.support.servers import Postgres

parser = argparse.ArgumentParser("scripts/chaos")
parser.add_argument("--database", choices=["postgresql", "sqlite"], action="append", help="by default both, in turn")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--jobs", type=int, default=10_000)
parser.add_argument("--faults", type=int, default=220)
parser.add_argument("--short-jobs", action="store_true", help="only those that are sent ahead")
parser.add_argument("--without-duplicate-check", action="store_true", help="shows that the harness can fail")
given = parser.parse_args()

is_sound = True
for database in given.database or ["postgresql", "sqlite"]:
    with ExitStack() as cleanup:
        seed = cleanup.enter_context(Seed(cleanup.enter_context(Postgres()) if database == "postgresql" else None))
        verdict = run_storm(
            seed, given.seed, given.jobs, given.faults, given.without_duplicate_check, is_short=given.short_jobs
        )
    print(f"{database}, seed {given.seed}: {verdict}", flush=True)
    is_sound &= not verdict.broken
sys.exit(not is_sound)
