"""Keeps what this release offers and stores, for later ones to be tested against. See docs/contributing.md."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from controlplane import __version__
from tests.releases import surface
from tests.support.cluster import Cluster, Seed
from tests.support.servers import Postgres
from tests.support.waiting import until

_APP = {
    "name": "script",
    "command": ["/usr/bin/env", "{{arguments}}"],
    "parameters": {"arguments": {"type": "list", "allow_dash": True}},
}
_SECOND_TIME = '[ $MULLIGAN_ATTEMPT = 2 ] || { echo "reset by peer" >&2; exit 3; }; echo [1] > $MULLIGAN_RESULT_FILE'
_RESUMES = '[ "$(mulligan task checkpoint --load)" = saved ] || { printf saved | mulligan task checkpoint; exit 1; }'
_POLICY = {
    "history.retention": None,
    "group.allocation_timeout": None,  # it waits for years
    "retry.local": 1,
    "backoff.base": 0,
    "quarantine.enabled": False,
    "retry.rules": [{"name": "bad input", "exit_codes": [65], "action": "fail"}],
}


class _Source(Cluster):
    def register_apps(self):
        """Not the tests' own, whose commands hold this machine's paths."""
        self.api.post("apps/", _APP)

    def shell(self, script, **fields):
        return self.post({"app": "script", "params": {"arguments": ["sh", "-c", script]}, **fields})


def _live(cluster):
    """Returns the jobs that have ended, and those that are left waiting."""
    api = cluster.api
    cluster.start_workers(a=["--host", "one"], b=["--host", "two"])
    api.patch("policies/global/", {"values": _POLICY, "locked": ["history.retention"], "comment": "für immer"})
    api.post("queues/", {"name": "etl.nightly", "max_running": 4})
    api.post(
        "schedules/",
        {
            "name": "hourly",
            "cron": "0 * * * *",
            "enabled": False,
            "job": {"app": "script", "params": {"arguments": ["true"]}},
        },
    )
    api.post("webhooks/", {"url": "https://hooks.example.com/", "events": ["job.failed"], "enabled": False})
    ended = [
        cluster.shell(_SECOND_TIME, name="naïve 作业", tags=["x"], queue="etl.nightly"),
        cluster.shell(r"printf 'a\000\377'; exit 65"),
        cluster.shell(_SECOND_TIME, array={"size": 2}, driver={"app": "script", "params": {"arguments": ["true"]}}),
        cluster.shell("true", group={"size": 2}),
        cluster.shell("sleep 600", service={}),
    ]
    ended[-1].wait("running")
    api.post(f"{ended[-1].path}cancel/")
    until(lambda: all(job.read()["ended_at"] and all(job.outcomes) for job in ended))
    in_backoff = cluster.shell(_RESUMES, policy={"backoff.base": "1d", "backoff.max": None, "backoff.jitter": "none"})
    in_backoff.wait("backoff")
    until(lambda: sum(cause["count"] for cause in api.all("failures/")) == 5)
    api.patch("queues/default/", {"state": "paused"})
    waiting = [
        in_backoff,
        cluster.shell("true", depends_on=[{"job": in_backoff.id}]),
        cluster.post({"app": "script", "array": {"items": [{"arguments": ["echo", word]} for word in "abc"]}}),
        cluster.shell("true", group={"size": 2}),
    ]
    return ended, waiting


def _answers(cluster, ended, waiting):
    paths = ["apps/", "audit/", "schedules/", "webhooks/", "policies/global/revisions/"]
    paths += [f"{job.path}{part}" for job in ended for part in ("", "tasks/", "attempts/", "events/")]
    paths += [f"{job.path}attempts/" for job in waiting]
    logs = [f"attempts/{a['id']}/log/?stream={s}" for j in ended for a in j.attempts for s in ("stdout", "stderr")]
    return {
        "token": cluster.seed.token,
        "waiting": [job.id for job in waiting],
        "answers": {path: cluster.api.get(path) for path in paths},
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
            with Seed(server) as seed, _Source(seed) as cluster:
                _write(folder / "openapi.json", cluster.api.get(f"{cluster.url}/api/schema/?format=json"))
                _write(folder / f"{name}.json", _answers(cluster, *_live(cluster)))
                cluster.shut_down("a", "b", "scheduler")
                (folder / f"{name}.sql").write_text("\n".join(_dump(cluster)) + "\n")


if __name__ == "__main__":
    main()
