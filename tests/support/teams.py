"""Teams that share a cluster, each with one of everything."""

import json

from django.test import Client
from django.utils import timezone

from apps.accounts.models import Token, User
from apps.queues.models import Breaker
from apps.workers.models import Quarantine, Worker
from tests.support.client import Api
from tests.support.projects import job_from, join_celery

ABSENT = 987654


def member(api, name, team=None, **grants):
    """The API as a new member of a new team. In a queue's name, __ stands for a dot."""
    listed = [{"queue": queue.replace("__", "."), "role": role} for queue, role in grants.items()]
    api.post("teams/", {"name": team or name, "members": [name], "grants": listed})
    return Api("member", user=name)


def browser_of(name):
    browser = Client()
    browser.force_login(User.objects.get(username=name))
    return browser


def names_of(word):
    """What `fill` names after a word, with ids that nothing has."""
    ids = ("failed", "running", "waiting", "attempt", "cause", "run", "going_run", "action", "token", "celery")
    named = ("queue", "app", "worker", "schedule", "workflow", "team")
    return dict.fromkeys(ids, ABSENT) | dict.fromkeys(named, word) | {"word": word, "spare": f"{word}.spare"}


def share(rig):
    """What the teams have in common, beside the app hello. Returns the worker."""
    rig.api.post("apps/", {"name": "any", "function": "tasks:work"})
    rig.api.set_policy("global", {"retry.local": 0, "retry.reput": 0, "breaker.enabled": True})
    return rig.join("shared", runs=["function"])


def fill(rig, word):
    """A team whose every name and text holds this word. Returns the names and ids of what it has."""
    admin, found = rig.api, names_of(word)
    admin.queue(f"{word}.spare")
    own = member(admin, f"{word}-lead", word, **{word: "operator"})
    found["token"] = Token.objects.get(user__username=f"{word}-lead").pk
    parameters = {"text": {"type": "string", "default": word}}
    admin.post("apps/", {"name": word, "command": ["echo", word], "queue": word, "parameters": parameters})
    admin.patch(f"apps/{word}/", {"env": {"OF": word}})
    for scope in (f"queue:{word}", f"app:{word}"):
        own.set_policy(scope, {"retry.lost": 2}, comment=word)
    _fill_with_jobs(rig, own, word, found)
    _fill_with_work_for_later(rig, own, word, found)
    times = dict.fromkeys(("opened_at", "tripped_at", "until"), timezone.now())
    Breaker.objects.create(queue_id=f"{word}.spare", evidence=word, **times)
    times = dict.fromkeys(("began_at", "held_at", "until"), timezone.now())
    evidence = {"evidence": word, "attempts": [{"id": found["attempt"], "job": found["failed"]}]}
    for ended_at in (None, timezone.now()):
        where = {"worker": Worker.objects.get(name="shared"), "app": word, "queue": word}
        Quarantine.objects.create(state="held", ended_at=ended_at, **where, **evidence, **times)
    rig.jump(0)
    return found


def _fill_with_jobs(rig, own, word, found):
    def submit(**fields):
        job = own.submit(**{"queue": word, "name": word, "tags": [word]} | fields)
        rig.run()
        return job

    shared = next(worker for worker in rig.workers if worker.name == "shared")
    # Both teams meet these two causes, each with its own text.
    found["failed"] = submit(policy={"retry.local": 1, "backoff.base": 0})
    for _ in range(2):
        shared.fail_saying(f"cannot open /data/{word}/input.csv\n")
    submit(app="any", params={"of": word})
    shared.throw("ValueError", message=word, traceback=word, place="tasks.py:work")
    submit(app="any", params={"of": word})
    shared.finish(result=json.dumps(word))
    submit(app=word, policy={"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    shared.fail_saying(f"no {word} today\n")
    submit(depends_on=[{"job": found["failed"]}])
    submit(requires={"labels": {word: word}}, concurrency={"key": word})
    submit(concurrency={"key": word})
    found["waiting"] = submit(app=word, not_before="2999-01-01")
    found["attempt"] = own.attempts(found["failed"])[0]["id"]
    found["cause"] = own.all(f"failures/?app={word}")[0]["id"]
    found["action"] = own.post("jobs/actions/", {"action": "cancel", "filter": {"tag": f"no-{word}"}})["id"]
    rig.join(word, queues=(word,), labels={"of": word})
    found["running"] = submit(requires={"labels": {"of": word}})
    project = join_celery(rig, f"{word}-celery", [f"{word}.task"], [word], f"redis://{word}.test/0")
    found["celery"] = job_from(project, word, task=f"{word}.task", queue=word, parent_id="of-all", args_repr=word)


def _fill_with_work_for_later(rig, own, word, found):
    job = {"app": word, "params": {"text": word}, "requires": {"labels": {"no": "worker"}}}
    own.post("schedules/", {"name": word, "cron": "@daily", "job": job})
    for name in (word, f"{word}-spare"):
        own.post("workflows/", {"name": name, "description": word, "steps": [{"name": word} | job]})
    own.post("schedules/", {"name": f"{word}-flow", "cron": "@daily", "workflow": word})
    found["run"], found["going_run"] = (own.post(f"workflows/{word}/runs/")["id"] for _ in range(2))
    rig.run()
    own.post(f"runs/{found['run']}/cancel/")
    rig.run()
