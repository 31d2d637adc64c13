import json
import sys

import psutil
import pytest

from tests.support.cluster import mulligan
from tests.support.servers import require
from tests.support.waiting import is_alive, until

SEARCH = """
import glob, json, os, sys
from pathlib import Path
from mulligan import current_task

def search(data, socket):
    texts = [Path(path).read_bytes() for path in glob.glob("/proc/[0-9]*/environ") if os.access(path, os.R_OK)]
    current_task().checkpoint(b"state")
    return {
        "url": any(b"MULLIGAN_REDIS" + b"_URL=" in text for text in texts),
        "data": os.path.exists(f"{data}/workers"),
        "socket": os.path.exists(socket),
        "checkpoint": current_task().load_checkpoint().decode(),
    }

if __name__ == "__main__":
    current_task().set_result(search(*sys.argv[1:]))
"""


@pytest.fixture
def name(cluster, request):
    """For a worker and a queue of the test's own. Workers run in the folder that holds their data folder."""
    name = request.node.name[5:25].replace("_", "")

    cluster.api.post("queues/", {"name": name})
    yield name
    if name in cluster.processes:
        cluster.shut_down(name)
        until(lambda: cluster.api.http.delete(f"workers/{name}/").status_code in (204, 404), "its removal")


def test_sandboxed_jobs_find_neither_the_redis_url_nor_the_data_folder(cluster, name):
    require("bwrap", package="bubblewrap")
    cluster.start_workers(**{name: ["--queues", name, "--sandbox"]})
    cluster.api.patch(f"policies/queue:{name}/", {"values": {"sandbox.required": True}})
    (cluster.folder / "search.py").write_text(SEARCH)
    places = {"data": cluster.worker_env["MULLIGAN_DATA_DIR"], "socket": str(cluster.redis.socket)}
    holders = {"mounts": [str(cluster.folder.parent)]}
    cluster.api.post("apps/", {"name": "search", "command": [sys.executable, "search.py", *places.values()]} | holders)
    cluster.api.post("apps/", {"name": "search-function", "function": "search:search"} | holders)
    for job in ({"app": "search"}, {"app": "search-function", "params": places}):
        found = cluster.post(job | {"queue": name}).wait("succeeded")["result"]
        assert found == {"url": False, "data": False, "socket": False, "checkpoint": "state"}
    assert "(sandbox)" in mulligan(cluster.env, "workers").stdout

    script = 'touch "$MULLIGAN_SCRATCH/file"; setsid sleep 600 & echo up; wait'
    cluster.api.post("apps/", {"name": "stays", "command": ["sh", "-c", script]})
    job = cluster.post({"app": "stays", "queue": name})
    job.wait_for_output("up")
    started = psutil.Process(cluster.processes[name].pid).children(recursive=True)
    cluster.kill(name)
    folder = cluster.folder / "workers/workers" / name
    until(lambda: not [*folder.glob("scratch/*"), *folder.glob("trash/*")], "the scratch folders to go")
    until(lambda: not any(is_alive(process.pid) for process in started), "its processes to end")
    cluster.api.post(f"{job.path}cancel/")
    cluster.start_workers(**{name: ["--queues", name]})  # or the attempt would stay live until the timeout


def test_an_idle_worker_leaves_and_can_be_removed(cluster, name):
    job = cluster.submit("sleep 1.5", queue=name)
    cluster.start_workers(**{name: ["--queues", name, "--idle-exit", "1s"]})
    assert (cluster.processes[name].wait(60), job.outcomes) == (0, ["succeeded"])
    until(lambda: cluster.api.get(f"workers/{name}/")["state"] == "offline", "its last message")
    assert mulligan(cluster.env, "workers", "remove", name).returncode == 0
    assert name not in [worker["name"] for worker in json.loads(mulligan(cluster.env, "workers", "--json").stdout)]


@pytest.mark.parametrize("command", ["celery -A shop", "django", "up -A shop"])
def test_a_project_s_worker_refuses_the_flag(cluster, command):
    done = mulligan(cluster.worker_env, *command.split(), "--sandbox")
    assert (done.returncode, "in a container" in done.stderr) == (2, True)
