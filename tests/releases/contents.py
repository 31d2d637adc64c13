"""What a release's kept database holds. None of it may name a path of the machine that makes it."""

from tests.support.celery_project import Shop
from tests.support.cluster import Cluster
from tests.support.waiting import until

CELERY_FLAGS = ("-Q", "celery", "-c", 1, "--host", "one", "--label", "celery.broker=kept")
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
_FOR_A_DAY = {"backoff.base": "1d", "backoff.max": None, "backoff.jitter": "none"}
_WORKFLOW = {
    "name": "nightly",
    "parameters": {"days": {"type": "list"}},
    "steps": [
        {"name": "split", "app": "echo", "queue": "etl", "params": {"days": "{{params.days}}"}},
        {"name": "clean", "app": "echo", "each": "{{steps.split.result.days}}", "params": {"day": "{{item}}"}},
        {"name": "load", "app": "echo", "params": {"cleaned": "{{steps.clean.results}}"}},
        {"name": "alert", "app": "echo", "after": [{"step": "load", "on": "failure"}]},
    ],
}


class Source(Cluster):
    def register_apps(self):
        """Not the tests' own, whose commands hold this machine's paths."""
        self.api.post("apps/", _APP)
        self.api.post("apps/", {"name": "echo", "function": "builtins:dict"})
        self.api.post("apps/", {"name": "raises", "function": "builtins:int"})

    def shell(self, script, **fields):
        return self.post({"app": "script", "params": {"arguments": ["sh", "-c", script]}, **fields})

    def start_run(self, query=""):
        return self.api.post(f"workflows/nightly/runs/{query}", {"params": {"days": ["mon", "tue"]}})["id"]


def fill(cluster):
    """Returns the jobs that have ended, those that are left waiting, and the ids of an ended and a waiting run.

    The first two that wait do so for a day.
    """
    cluster.start_workers(a=["--host", "one"], b=["--host", "two"])
    _configure(cluster.api)
    ended, runs = _ended_jobs(cluster), [cluster.start_run("?wait=60s")]
    cluster.api.patch("apps/echo/", {"env": {"RELEASE": "2"}})
    in_backoff = cluster.shell(_RESUMES, policy=_FOR_A_DAY, concurrency={"key": "customer-17"})
    in_backoff.wait("backoff")
    task, delayed = _celery_jobs(cluster)
    until(lambda: sum(cause["count"] for cause in cluster.api.all("failures/")) == 7)
    cluster.api.patch("queues/default/", {"state": "paused"})
    waiting = [
        in_backoff,
        delayed,
        cluster.shell("true", depends_on=[{"job": in_backoff.id}]),
        cluster.post({"app": "script", "array": {"items": [{"arguments": ["echo", word]} for word in "abc"]}}),
        cluster.shell("true", group={"size": 2}),
        cluster.post({"app": "echo", "concurrency": {"key": "customer-17"}}),
    ]
    waiting[-1].wait_for_reason("concurrency_key")
    runs.append(cluster.start_run())
    until(lambda: cluster.api.get(f"runs/{runs[-1]}/")["steps"][1]["job"], "its second step")
    return [*ended, task], waiting, runs


def _configure(api):
    api.patch("policies/global/", {"values": _POLICY, "locked": ["history.retention"], "comment": "für immer"})
    api.post("queues/", {"name": "etl.nightly", "max_running": 4})
    api.post("workflows/", _WORKFLOW)
    hourly = {"cron": "0 * * * *", "enabled": False}
    api.post("schedules/", hourly | {"name": "hourly", "job": {"app": "script", "params": {"arguments": ["true"]}}})
    api.post("schedules/", hourly | {"name": "runs", "workflow": {"name": "nightly", "params": {"days": ["wed"]}}})
    api.post("webhooks/", {"url": "https://hooks.example.com/", "events": ["job.failed"], "enabled": False})
    api.post("notifications/", {"url": "mailto://example.com?from=a@example.com&to=b@example.com", "enabled": False})
    api.post("teams/", {"name": "data", "members": ["ben"], "grants": [{"queue": "etl", "role": "operator"}]})


def _ended_jobs(cluster):
    driver = {"app": "script", "params": {"arguments": ["true"]}}
    jobs = [
        cluster.shell(_SECOND_TIME, name="naïve 作业", tags=["x"], queue="etl.nightly"),
        cluster.shell(r"printf 'a\000\377'; exit 65"),
        cluster.shell(_SECOND_TIME, array={"size": 2}, driver=driver),
        cluster.shell("mulligan task progress 1 2", group={"size": 2}),
        cluster.post({"app": "echo", "params": {"nested": [1.5, {"ü": None}]}}),
        cluster.post({"app": "raises", "params": {"unknown": 1}}),
        cluster.shell("sleep 600", service={}),
    ]
    jobs[-1].wait("running")
    cluster.api.post(f"{jobs[-1].path}cancel/")
    until(lambda: all(job.read()["ended_at"] and all(job.outcomes) for job in jobs))
    return jobs


def _celery_jobs(cluster):
    """One that has succeeded, and one that waits. A retry's traceback would hold paths."""
    with Shop(cluster) as shop:
        shop.start_worker("shop", *CELERY_FLAGS)
        added = shop.await_settled(shop.send("add", 1, 2))
        delayed = shop.job(shop.send("add", 3, 4, countdown=86_400))
        added.wait()
        cluster.shut_down("shop")
    return added, delayed
