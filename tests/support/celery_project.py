"""The Celery app in tests/support/shop, with a broker and a result backend of its own, on a cluster."""

import json
import os
import sys
from pathlib import Path

from celery import Celery

from tests.support.cluster import MULLIGAN, Job
from tests.support.servers import Redis, Scratch
from tests.support.waiting import until

SHOP = Path(__file__).with_name("shop")


class Shop(Scratch):
    """`CELERY_PYTHON` names another interpreter for its workers, with another release of Celery."""

    def __init__(self, cluster, broker=None, **settings):
        self.cluster, self.broker, self.settings, self.workers = cluster, broker, settings, []
        self.python = os.environ.get("CELERY_PYTHON", sys.executable)

    def start(self):
        self.redis = Redis().__enter__()
        backend = self.redis.url.replace("unix://", "redis+socket://")
        self.broker, self.ledger = self.broker or backend, self.folder / "ledger"
        self.ledger.touch()
        self.env = {"SHOP_BROKER": self.broker, "SHOP_BACKEND": backend, "SHOP_LEDGER": str(self.ledger)}
        self.env |= {"SHOP_SETTINGS": json.dumps(self.settings), "C_FORCE_ROOT": "1"}
        self.app = Celery("sender", broker=self.broker, backend=backend, set_as_current=False, fixups=set())
        self.app.conf.update(self.settings)

    def stop(self):
        for name in set(self.workers) & set(self.cluster.processes):
            self.cluster.kill(name)
        (consumer := self.app.backend.result_consumer).stop()
        consumer.cancel_for = lambda task_id: None  # a result that is dropped later would look for this Redis
        self.app.close()
        self.redis.__exit__(None, None, None)

    def command(self, *flags):
        return [*MULLIGAN, "celery", "-A", "shop", "--python", self.python, "--workdir", str(SHOP), *map(str, flags)]

    def start_worker(self, name, *flags, env=None):
        earlier = next((w["started_at"] for w in self.cluster.api.all("workers/") if w["name"] == name), None)
        starts = len(self.notes(f"celery@{name}"))
        self.workers.append(name), self.cluster.projects.add(name)
        self.cluster.spawn(name, self.command("-n", name, *flags), self.cluster.worker_env | self.env | (env or {}))
        until(
            lambda: self.cluster.processes[name].poll() is not None or self.notes(f"celery@{name}")[starts:], name, 60
        )
        assert self.cluster.processes[name].poll() is None, self.cluster.output_of(name)
        self.cluster.await_worker(name, earlier)

    def intake_pid(self, name):
        return self.notes(f"celery@{name}")[-1][1]

    def signature(self, name, *args, **kwargs):
        return self.app.signature(f"shop.{name}", args, kwargs)

    def send(self, name, *args, kwargs=None, **options):
        """With an errback that writes to the ledger."""
        return self.signature(name, *args, **kwargs or {}).apply_async(link_error=self.signature("errback"), **options)

    def notes(self, task_id):
        rows = map(json.loads, self.ledger.read_text().split("\n")[:-1])
        return [row[1:] for row in rows if row[0] == task_id]

    def story(self, result):
        return [what for what, *_ in self.notes(result.id)]

    def jobs(self, result):
        rows = self.cluster.query(
            f"SELECT job_id FROM jobs_taskmessage WHERE celery_id = '{result.id}' ORDER BY job_id"
        )
        return [Job(self.cluster, job) for (job,) in rows]

    def job(self, result):
        return until(lambda: self.jobs(result), f"a job for task {result.id}")[-1]

    def await_settled(self, result):
        """Its job has ended, and Celery has heard all that it will."""
        job = self.job(result)
        until(
            lambda: self.cluster.query(f"SELECT 1 FROM jobs_job WHERE id = {job.id} AND NOT is_unsettled"),
            "the end",
            60,
        )
        return job
