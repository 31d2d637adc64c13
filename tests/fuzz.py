"""See scripts/fuzz."""

import subprocess
import sys
from contextlib import ExitStack

from tests.support.cluster import Cluster, Seed
from tests.support.servers import Postgres
from tests.support.waiting import until

# Not the two checks of what is accepted: numbers may come as text, and a well-formed name may name nothing.
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
CONFIG = """
[[operations]]
include-path-regex = "^/api/v1/policies/"
parameters = {"path.scope" = "queue:default"}
[[operations]]
include-path-regex = "^/api/v1/(queues|apps|workers|schedules|workflows|teams|users)/[{]name[}]"
parameters = {"path.name" = "a"}
[[operations]]
include-name = "POST /api/v1/jobs/"
parameters = {"body.app" = "a", "body.queue" = "a"}
"""


def fill(cluster):
    """Something of every kind to read. Then workers and scheduler go, so that nothing made up is run or sent."""
    cluster.start_workers(a=[])
    cluster.api.post("apps/", {"name": "a", "command": ["true"]})
    cluster.api.post("queues/", {"name": "a"})
    cluster.api.post("schedules/", {"name": "a", "cron": "@yearly", "job": {"app": "a"}})
    cluster.api.post("workflows/", {"name": "a", "steps": [{"name": "a", "app": "a"}]})
    cluster.api.post("workflows/a/runs/", {})
    cluster.api.post("users/", {"name": "a"})
    cluster.api.post("teams/", {"name": "a"})
    for kind in ({}, {"array": {"size": 2}, "driver": {"app": "a"}}, {"group": {"size": 2}}, {"service": {}}):
        cluster.submit("echo no >&2; exit 1", policy={"retry.local": 1, "limits.deadline": 5}, **kind).wait()
    until(lambda: cluster.api.all("failures/"))
    cluster.kill("a"), cluster.kill("scheduler")
    cluster.api.post("webhooks/", {"url": f"{cluster.url}/healthz"})


def fuzz(seed):
    with Cluster(seed) as cluster:
        fill(cluster)
        (cluster.folder / "schemathesis.toml").write_text(CONFIG)
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{cluster.url}/api/schema/", "--checks", CHECKS]
        command += ["-H", f"Authorization: Bearer {seed.token}", "--seed", "1", "-n", "40", *sys.argv[1:]]
        status = subprocess.run(command, cwd=cluster.folder, env=cluster.env | {"no_proxy": "*"}).returncode
        if (at := (log := cluster.output_of("web")).find("Traceback")) >= 0:
            print(log[at : at + 8000])
        return status


if __name__ == "__main__":
    with ExitStack() as cleanup:
        servers = (cleanup.enter_context(Postgres()), None)
        sys.exit(max(fuzz(cleanup.enter_context(Seed(postgres))) for postgres in servers))
