"""Keeps what this release offers and stores, for later ones to be tested against. See docs/contributing.md."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from controlplane import __version__
from tests.releases import contents, surface
from tests.support.cluster import Seed
from tests.support.servers import Postgres


def _answers(cluster, ended, waiting, runs):
    paths = ["apps/", "audit/", "schedules/", "webhooks/", "policies/global/revisions/"]
    paths += ["apps/echo/versions/", "notifications/", "teams/", "users/", "workflows/", f"runs/{runs[0]}/"]
    paths += [f"{job.path}{part}" for job in ended for part in ("", "tasks/", "attempts/", "events/")]
    paths += [f"{job.path}attempts/" for job in waiting]
    logs = [f"attempts/{a['id']}/log/?stream={s}" for j in ended for a in j.attempts for s in ("stdout", "stderr")]
    answers = {path: cluster.api.get(path) for path in paths}
    for schedule in answers["schedules/"]["results"]:
        del schedule["next_times"], schedule["summary"]  # they follow the clock
    return {
        "token": cluster.seed.token,
        "waiting": [job.id for job in waiting],
        "delayed": [job.id for job in waiting[:2]],
        "waiting_runs": runs[1:],
        "answers": answers,
        "logs": {path: cluster.api.http.get(path).content.hex() for path in logs},
    }


def _dump(cluster):
    if postgres := cluster.seed.postgres:
        command = [postgres.programs / "pg_dump", "--inserts", "--no-owner", cluster.env["MULLIGAN_DATABASE_URL"]]
        lines = subprocess.check_output(command, text=True).splitlines()
        return [line for line in lines if line and not line.startswith(("--", "\\"))]
    with closing(sqlite3.connect(cluster.folder / "data/db.sqlite3")) as database:
        return list(database.iterdump())


def _write(path, value):
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def main():
    if (folder := Path(__file__).with_name(__version__)).exists():
        sys.exit(f"{folder} exists. What a release made is never made again; raise the version.")
    folder.mkdir()
    _write(folder / "commands.json", sorted(surface.of_commands()))
    with Postgres() as postgres:
        for name, server in (("sqlite", None), ("postgresql", postgres)):
            with Seed(server) as seed, contents.Source(seed) as cluster:
                _write(folder / "openapi.json", cluster.api.get(f"{cluster.url}/api/schema/?format=json"))
                _write(folder / f"{name}.json", _answers(cluster, *contents.fill(cluster)))
                cluster.shut_down("a", "b", "scheduler")
                (folder / f"{name}.sql").write_text("\n".join(_dump(cluster)) + "\n")


if __name__ == "__main__":
    main()
