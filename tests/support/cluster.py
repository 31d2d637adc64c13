"""Mulligan as real processes, used only through its command and its REST API."""

import itertools
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import httpx
import psycopg

from tests.support.servers import Redis, Scratch, free_port
from tests.support.waiting import until

MULLIGAN = [sys.executable, "-m", "controlplane"]
EXAMPLES = Path(__file__).parents[2] / "examples"
FINISHED = ("succeeded", "failed", "cancelled")
_databases = itertools.count()


def clean_environment(**extra):
    ours = ("MULLIGAN_", "DJANGO_", "PYTHONPATH")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | extra


class Seed(Scratch):
    """A migrated database with an admin, made once and copied for each cluster."""

    def __init__(self, postgres, command=MULLIGAN):
        self.postgres, self.command = postgres, command

    def start(self):
        env = clean_environment(MULLIGAN_DATA_DIR=str(self.folder))
        if self.postgres:
            self.postgres.execute("CREATE DATABASE seed")
            env["MULLIGAN_DATABASE_URL"] = self.postgres.url("seed")

        for words in ("migrate", "token create --user ada --role admin"):
            self.token = subprocess.check_output([*self.command, *words.split()], env=env, text=True).strip()

    def copy_to(self, data_dir):
        shutil.copytree(self.folder, data_dir)
        if not self.postgres:
            return {}
        name = f"cluster{next(_databases)}"
        self.postgres.execute(f"CREATE DATABASE {name} TEMPLATE seed")
        return {"MULLIGAN_DATABASE_URL": self.postgres.url(name)}


class Api:
    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=f"{url}/api/v1/", headers=headers, timeout=60, trust_env=False)

    def call(self, method, path, body=None):
        response = self.http.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json()

    def get(self, path):
        return self.call("GET", path)

    def all(self, path):
        return self.get(f"{path}{'&' if '?' in path else '?'}page_size=1000")["results"]

    def post(self, path, body=None):
        return self.call("POST", path, body)

    def patch(self, path, body):
        return self.call("PATCH", path, body)


class Job:
    def __init__(self, cluster, job_id):
        self.cluster, self.api, self.id, self.path = cluster, cluster.api, job_id, f"jobs/{job_id}/"

    def read(self):
        return self.api.get(self.path)

    def wait(self, *states):
        def reached():
            job = self.read()
            assert job["state"] in (states or FINISHED) or job["state"] not in FINISHED, job["reason"]
            return job["state"] in (states or FINISHED) and job

        return until(reached, f"job {self.id} to be {states or 'finished'}", 60)

    def wait_for_reason(self, code):
        return until(lambda: (reason := self.read()["reason"])["code"] == code and reason["message"], code)

    def wait_for_run(self, number=1):
        return until(lambda: self.runs[number - 1 :], f"run {number} of job {self.id}")[0]

    def wait_for_output(self, text):
        return until(lambda: self.attempts and text in (log := self.log().decode()) and log, f"{text!r} in the log")

    @property
    def runs(self):
        """By the program's own ledger, not by Mulligan's records."""
        return [run for run in self.cluster.runs if run.job_id == str(self.id)]

    @property
    def workers(self):
        return [run.worker for run in self.runs]

    @property
    def indexes(self):
        return [int(run.task_index) for run in self.runs]

    @property
    def attempts(self):
        return self.api.all(f"{self.path}attempts/")

    @property
    def outcomes(self):
        return [attempt["outcome"] for attempt in self.attempts]

    @property
    def history(self):
        return "\n".join(event["message"] for event in self.api.all(f"{self.path}events/"))

    def log(self, stream="stdout", attempt=-1):
        return self.api.http.get(f"attempts/{self.attempts[attempt]['id']}/log/?stream={stream}").content


class Cluster(Scratch):
    command = MULLIGAN

    def __init__(self, seed, worker_timeout="30s"):
        self.seed, self.worker_timeout = seed, worker_timeout
        self.processes, self.projects, self.cleanup = {}, set(), ExitStack()

    def start(self):
        self.redis = self.cleanup.enter_context(self.new_redis())
        self.url = f"http://127.0.0.1:{free_port()}"
        self.ledger = self.folder / "ledger"
        self.ledger.touch()
        self.worker_env = clean_environment(
            MULLIGAN_DATA_DIR=str(self.folder / "workers"), MULLIGAN_REDIS_URL=self.redis.url
        )
        self.env = self.worker_env | self.seed.copy_to(self.folder / "data")
        self.env |= {"MULLIGAN_DATA_DIR": str(self.folder / "data"), "MULLIGAN_WORKER_TIMEOUT": self.worker_timeout}
        self.env |= {"MULLIGAN_URL": self.url, "MULLIGAN_TOKEN": self.seed.token}
        self.api = Api(self.url, self.seed.token)
        self.cleanup.callback(self.api.http.close)
        self.start_web()
        self.start_scheduler()
        with self.watched():
            until(self.is_ready, "web and scheduler", 60)
        self.register_apps()

    def new_redis(self):
        return Redis()

    @cached_property
    def password(self):
        return mulligan(self.env, "user", "password", "ada").stdout.strip()

    def register_apps(self):
        program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("ledger.py")), str(self.ledger)]
        self.app = {
            "command": [*program, "{{script}}", "{{arguments}}"],
            "parameters": {"script": {"type": "string"}, "arguments": {"type": "list", "default": []}},
        }
        self.api.post("apps/", {"name": "script", **self.app})
        self.api.post("apps/", {"name": "slow-script", "ready": {"output": "^ready$"}, **self.app})

    def stop(self):
        for name in list(self.processes):
            self.kill(name)
        self.cleanup.close()

    def spawn(self, name, command, env):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command, env=env, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        return self.processes[name]

    def kill(self, name):
        process = self.processes.pop(name)
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def shut_down(self, *names):
        """In turn, each by SIGTERM."""
        for name in names:
            self.processes[name].terminate()
            self.processes[name].wait()

    def start_web(self):
        self.spawn("web", [*self.command, "web", "--bind", self.url.removeprefix("http://")], self.env)

    def start_scheduler(self, name="scheduler"):
        self.spawn(name, [*self.command, "scheduler"], self.env)

    def start_workers(self, env=None, **flags):
        """Workers get the Redis URL and a folder, and nothing that leads to the database."""
        earlier = {worker["name"]: worker["started_at"] for worker in self.api.all("workers/")}
        for name, extra in flags.items():
            self.spawn(
                name, [*self.command, "worker", "--name", name, "--slots", "2", *extra], self.worker_env | (env or {})
            )
        for name in flags:
            self.await_worker(name, earlier.get(name))

    def crash_worker(self, name):
        """Started again at once, so that its attempts are known to be lost without waiting for the timeout."""
        flags = self.processes[name].args[len(self.command) + 3 :]
        self.kill(name)
        self.start_workers(**{name: flags})

    def await_worker(self, name, not_started_at=None):
        def joined():
            worker = next((worker for worker in self.api.all("workers/") if worker["name"] == name), None)
            in_touch = worker and "touch" not in (worker["unavailable"] or "")
            return in_touch and worker["started_at"] != not_started_at and worker

        return until(joined, f"worker {name}", 60)

    def query(self, statement):
        """Straight from the database, once it answers."""

        def rows():
            url = self.env.get("MULLIGAN_DATABASE_URL")
            with (
                suppress(psycopg.OperationalError, sqlite3.OperationalError),
                closing(psycopg.connect(url) if url else sqlite3.connect(self.folder / "data/db.sqlite3")) as database,
            ):
                return [database.execute(statement).fetchall()]
            return None

        return until(rows, "the database", 60)[0]

    def vacate(self):
        """Until every slot is free: a job ends before its programs do, and a test that failed may have left some."""

        def is_vacant():
            if is_busy := self.query("SELECT 1 FROM jobs_attempt WHERE ended_at IS NULL LIMIT 1"):
                self.api.post("jobs/actions/", {"action": "cancel", "filter": {"state": "running"}})
            return not is_busy

        until(is_vacant, "the programs of earlier tests to end", 60)

    def output_of(self, name):
        return (self.folder / f"{name}.log").read_text()

    def submit(self, script, *arguments, policy=None, **fields):
        job = {"app": "script", "params": {"script": script, "arguments": arguments}, "policy": policy or {}}
        return self.post(job | fields)

    def post(self, job):
        return Job(self, self.api.post("jobs/", job)["id"])

    def example(self, name):
        printed = subprocess.check_output([sys.executable, EXAMPLES / "submit.py", name], env=self.env, text=True)
        return Job(self, int(printed.strip().split("/")[-2]))

    def driver(self, script, *arguments, app="script"):
        return {"app": app, "params": {"script": script, "arguments": arguments}}

    def submit_many(self, count, script="true", **fields):
        jobs = [{"app": "script", "params": {"script": script}, **fields}] * count
        return [Job(self, job_id) for job_id in self.api.post("jobs/bulk/", {"jobs": jobs})["ids"]]

    @property
    def runs(self):
        whole_lines = self.ledger.read_text().split("\n")[:-1]
        return [SimpleNamespace(**json.loads(line)) for line in whole_lines]

    @contextmanager
    def watched(self):
        """Shows what the processes logged meanwhile, and fails if any of it is a traceback."""
        before = {log: len(log.read_text()) for log in self.folder.glob("*.log")}
        try:
            yield
        finally:
            said = {log.stem: log.read_text()[before.get(log, 0) :] for log in self.folder.glob("*.log")}
            print(*(f"--- {name}\n{text}" for name, text in said.items() if text), sep="\n")
        # A project's worker also passes on what Celery and the project log.
        ours = r'controlplane/worker/(?!runner/).*", line \d+'
        assert not [
            name for name, text in said.items() if re.search(ours if name in self.projects else "Traceback", text)
        ]

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.api.http.get(f"{self.url}/readyz").json().get("scheduler")
        return False


class Resumed(Cluster):
    """On a database that has been used before."""

    def register_apps(self):
        """It has them."""


def gate(path):
    """A script that waits until the test makes this file."""
    return f"until [ -e '{path}' ]; do sleep 0.05; done"


def mulligan(env, *arguments, cwd=None, command=MULLIGAN):
    done = subprocess.run(
        [*command, *map(str, arguments)], env=env, cwd=cwd, capture_output=True, text=True, timeout=90
    )
    assert "Traceback" not in done.stderr
    return done
