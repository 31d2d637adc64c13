"""The two promises: programs written against a release keep working, and what it stored opens whole."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from drf_spectacular.generators import SchemaGenerator

from tests.releases import surface
from tests.releases.contents import CELERY_FLAGS
from tests.support.celery_project import Shop
from tests.support.cluster import Job, Resumed, clean_environment, mulligan

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/openapi.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


class Stored:
    """Stands in for a Seed: a release's database, restored and then migrated as an upgrade would."""

    def __init__(self, release, postgres):
        name = "postgresql" if postgres else "sqlite"
        self.postgres, self.dump = postgres, (release / f"{name}.sql").read_text()
        self.record = json.loads((release / f"{name}.json").read_text())
        self.token, self.database = self.record["token"], f"release_{release.name.replace('.', '_')}"

    def copy_to(self, data_dir):
        data_dir.mkdir(mode=0o700)
        env = {"MULLIGAN_DATA_DIR": str(data_dir)}
        if self.postgres:
            self.postgres.execute(f"CREATE DATABASE {self.database}")
            env["MULLIGAN_DATABASE_URL"] = self.postgres.url(self.database)
            with psycopg.connect(env["MULLIGAN_DATABASE_URL"]) as database:
                database.execute(self.dump)
        else:
            with closing(sqlite3.connect(data_dir / "db.sqlite3")) as database:
                database.executescript(self.dump)
        assert mulligan(clean_environment(**env), "migrate").returncode == 0
        return env


def without_additions(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def broken_promises(then, now):
    """A new demand is no break if it stands within something that is new itself."""
    then, now = surface.of_api(then), surface.of_api(now)
    demanded = {s for s in surface.demands(now) - then if s.rpartition(" required ")[0] in then}
    dropped = then - now - surface.demands(then)
    return sorted(dropped | demanded)


@each_release
def test_its_database_opens_whole_and_its_waiting_jobs_run(release, seed):
    with Resumed(stored := Stored(release, seed.postgres)) as cluster, cluster.watched():
        for path, then in stored.record["answers"].items():
            assert without_additions(cluster.api.get(path), then) == then, path
        for path, then in stored.record["logs"].items():
            assert cluster.api.http.get(path).content.hex() == then, path
            parts = cluster.api.get(path.replace("/log/", "/output/"))["parts"]
            assert "".join(part["text"] for part in parts) == bytes.fromhex(then).decode(errors="replace"), path
        cluster.start_workers(a=[])
        waiting = [Job(cluster, job) for job in stored.record["waiting"]]
        if any(job.read()["celery"] for job in waiting):
            cluster.cleanup.enter_context(Shop(cluster)).start_worker("shop", *CELERY_FLAGS)
        cluster.api.post(f"{waiting[0].path}run-now/")
        for job in stored.record.get("delayed", ()):
            if cluster.api.get(f"jobs/{job}/")["reason"]["code"] == "not_before":  # it may have passed since
                cluster.api.post(f"jobs/{job}/run-now/")
        cluster.api.patch("queues/default/", {"state": "open"})
        assert [job.wait()["state"] for job in waiting] == ["succeeded"] * len(waiting)
        for run in stored.record.get("waiting_runs", ()):
            assert cluster.api.get(f"runs/{run}/?wait=50s")["state"] == "succeeded"


@pytest.mark.parametrize("is_leading", [True, False])
def test_an_upgrade_warns_of_a_scheduler_that_was_left_running(tmp_path, is_leading):
    with closing(sqlite3.connect(tmp_path / "db.sqlite3")) as database, database:
        database.executescript((RELEASES[0] / "sqlite.sql").read_text())
        database.execute("UPDATE scheduler_lease SET expires_at = ?", ["2999-01-01 00:00:00" if is_leading else None])
    upgrade, repeat = (mulligan(clean_environment(MULLIGAN_DATA_DIR=str(tmp_path)), "migrate") for _ in range(2))
    said = [(done.returncode, "earlier release still leads" in done.stderr) for done in (upgrade, repeat)]
    assert said == [(0, is_leading), (0, False)]


@each_release
def test_nothing_of_its_api_or_its_commands_is_removed(release):
    now = json.loads(json.dumps(SchemaGenerator().get_schema(public=True)))
    assert broken_promises(json.loads((release / "openapi.json").read_text()), now) == []
    assert set(json.loads((release / "commands.json").read_text())) - surface.of_commands() == set()


@pytest.mark.parametrize(
    ("edit", "is_a_break"),
    [
        (lambda paths, _: paths["/api/v1/jobs/"].pop("post"), True),
        (lambda paths, _: paths["/api/v1/jobs/"]["get"]["parameters"].pop(), True),
        (lambda _, parts: parts["Attempt"]["properties"].pop("exit_code"), True),
        (lambda _, parts: parts["JobInput"]["required"].append("name"), True),
        (lambda _, parts: parts["JobInput"]["properties"].update(colour={"type": "string"}), False),
    ],
)
def test_a_removal_or_a_new_demand_is_seen_and_an_addition_is_allowed(edit, is_a_break):
    then, now = (json.loads((RELEASES[0] / "openapi.json").read_text()) for _ in range(2))
    edit(now["paths"], now["components"]["schemas"])
    assert bool(broken_promises(then, now)) == is_a_break
