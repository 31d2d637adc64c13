"""What a site's code does with its tasks. This runs in the site's interpreter, one scenario for each line of input."""

import asyncio
import json
import os
import sys
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from importlib import import_module
from unittest import TestCase

import django
from django.conf import settings
from django.db import transaction
from django.test import override_settings
from django.utils import timezone

import mulligan

raises = TestCase().assertRaisesRegex


def until(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


def finished(result):
    until(lambda: result.refresh() or result.is_finished)
    return result


def job_of(result):
    return int(result.id.partition("-")[0])


def reason(result):
    return operator.job(job_of(result))["reason"]["message"]


def classes(result):
    return [error.exception_class.__name__ for error in result.errors]


def with_options(**options):
    ours = settings.TASKS["default"]
    return override_settings(TASKS={"default": ours | {"OPTIONS": ours["OPTIONS"] | options}})


def test_a_task_runs_and_its_result_tells_all():
    before, awkward = timezone.now(), [None, True, 1.0, "-x", {"a": [[], {}]}, 2**70]
    result = tasks.echo.enqueue(*awkward, (1, b"two"), queue="q", args=[])
    assert (result.status, result.attempts, result.started_at) == ("READY", 0, None)
    found = tasks.echo.get_result(finished(result).id)
    assert found == result
    assert repr(found.return_value[0]) == repr([*awkward, [1, "two"]])
    assert found.return_value[1] == {"queue": "q", "args": []}
    assert (found.status, found.errors, found.worker_ids) == ("SUCCESSFUL", [], [project])
    assert before <= found.enqueued_at <= found.finished_at <= timezone.now()
    assert before <= found.started_at == found.last_attempted_at <= found.finished_at
    assert sorted(ledger.read(result.id)) == [
        ("enqueued", "READY", 0, 0),
        ("finished", "SUCCESSFUL", 1, 0),
        ("started", "RUNNING", 1, 0),
    ]
    assert operator.call("GET", "apps/shop.tasks.echo/")["description"] == "Gives back what it gets."


def test_queue_priority_and_run_after_reach_the_task():
    later = timezone.localtime() + timedelta(seconds=0.5)
    result = finished(tasks.describe.using(run_after=later, priority=-3).enqueue())
    times = [result.enqueued_at.isoformat(), later.astimezone(result.enqueued_at.tzinfo).isoformat()]
    assert result.return_value == [result.id, "RUNNING", "mail", -3, *times]
    assert result.started_at >= later - timedelta(seconds=0.05)
    assert api.backend.get_result(result.id).task == result.task
    odd = finished(tasks.describe.using(queue_name="eilt sehr").enqueue())
    assert odd.return_value[2:4] == ["eilt sehr", 7]
    assert api.backend.get_result(odd.id).task.queue_name == "eilt sehr"


def test_a_higher_priority_goes_first():
    subject = uuid.uuid4().hex
    first = tasks.note.enqueue(subject, "first", until=f"{subject} gate")
    until(lambda: first.refresh() or first.status == "RUNNING")
    waiting = [tasks.note.using(priority=priority).enqueue(subject, priority) for priority in (-100, 0, 100)]
    ledger.write(f"{subject} gate")
    finished(waiting[0])
    assert ledger.read(subject) == [("first",), (100,), (0,), (-100,)]


def test_a_failure_is_told_only_when_no_retry_follows():
    operator.set_policy("app:shop.tasks.flaky", {"retry.local": 2, "backoff.base": "1h", "backoff.jitter": "none"})
    healing, failing = tasks.flaky.enqueue(2), tasks.flaky.enqueue(2)
    until(lambda: failing.refresh() or failing.errors)
    assert (failing.status, failing.attempts, failing.finished_at) == ("READY", 1, None)
    operator.set_policy(f"job:{job_of(failing)}", {"retry.local": 1})
    operator.set_policy("app:shop.tasks.flaky", {"backoff.base": "0s"})

    assert finished(healing).return_value == [3, ["KeyError", "OutOfStock"]]
    assert healing.started_at < healing.last_attempted_at
    assert [entry for entry in ledger.read(healing.id) if entry[0] == "finished"] == [("finished", "SUCCESSFUL", 3, 2)]
    assert (finished(failing).status, classes(failing)) == ("FAILED", ["KeyError", "OutOfStock"])
    assert failing.errors[1].traceback.splitlines()[1].endswith("in flaky")
    assert failing.errors[1].traceback.rstrip().endswith("OutOfStock: attempt 2")
    assert [entry for entry in ledger.read(failing.id) if entry[0] != "enqueued"] == [
        ("started", "RUNNING", 1, 0),
        ("started", "RUNNING", 2, 1),
        ("finished", "FAILED", 2, 2),
    ]


def test_every_failed_result_has_an_error():
    expected = {"object": "TypeError", "nan": "ValueError", "large": "ValueError", "exit": "SystemExit", "fail": "Fail"}
    for how, name in (expected | {"nul": "ValueError"}).items():
        result = finished(tasks.misbehave.enqueue(how))
        assert (result.status, classes(result)) == ("FAILED", [name]), how
        assert ("finished", "FAILED", 1, 1) in ledger.read(result.id)
    killed = finished(tasks.misbehave.enqueue("kill"))
    assert classes(killed) == ["AttemptFailed"]
    assert "SIGKILL" in killed.errors[0].traceback
    cancelled = tasks.echo.using(run_after=timezone.now() + timedelta(days=1)).enqueue()
    operator.cancel(job_of(cancelled))
    assert (finished(cancelled).status, cancelled.attempts, classes(cancelled)) == ("FAILED", 0, ["JobStopped"])
    assert finished(tasks.echo.enqueue("break the receiver")).status == "SUCCESSFUL"


def test_async_tasks_and_callers():
    async def call():
        result = await tasks.größe.aenqueue("four")
        while not result.is_finished:
            await asyncio.sleep(0.03)
            await result.arefresh()
        return await tasks.größe.aget_result(result.id)

    assert asyncio.run(call()).return_value == [4, []]


def test_each_task_has_a_new_database_connection():
    assert [finished(tasks.temporary_tables.enqueue()).return_value for _ in range(2)] == [[], []]


def test_a_transaction_holds_back_only_what_waits_for_its_commit():
    subject = uuid.uuid4().hex
    with transaction.atomic():
        transaction.on_commit(partial(tasks.note.enqueue, subject, "on commit"))
        finished(tasks.note.enqueue(subject, "at once"))
        transaction.set_rollback(True)
    finished(tasks.echo.enqueue())
    assert ledger.read(subject) == [("at once",)]


def test_threads_forks_and_tasks_may_enqueue():
    def enqueue_some(who):
        return all(tasks.echo.get_result(tasks.echo.enqueue(who, n).id).args == [who, n] for n in range(5))

    assert enqueue_some("before")
    if not (child := os.fork()):
        try:
            os._exit(not enqueue_some("child"))
        finally:
            os._exit(2)
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(enqueue_some, "abc"))
    assert os.waitpid(child, 0)[1] == 0
    inner = finished(tasks.enqueue_another.enqueue()).return_value
    assert finished(tasks.echo.get_result(inner)).return_value == [["inner"], {}]


def test_a_worker_runs_only_what_its_own_site_declares():
    with with_options(project="another"):
        foreign = tasks.echo.enqueue()
    unseen = import_module("shop.unseen").new_in_this_release.enqueue()
    operator.call("POST", "django-tasks/", {"task": "shop.tasks.not_a_task"})
    forged = operator.submit("shop.tasks.not_a_task")["id"]
    assert finished(import_module("config.urls").beside_a_view.enqueue()).return_value == "view"
    assert finished(import_module("shop.named").in_a_named_module.enqueue()).return_value == "named"

    assert "No Django worker of another is online" in reason(foreign), reason(foreign)
    assert "shop.unseen.new_in_this_release" in reason(unseen), reason(unseen)
    assert (operator.job(forged)["state"], ledger.read("not_a_task")) == ("pending", [])
    for result_id, said in ((foreign.id, foreign.id), (str(forged), "which this site does not declare")):
        with raises(api.exceptions.TaskResultDoesNotExist, said):
            api.backend.get_result(result_id)


def test_a_queue_that_was_removed_is_made_again():
    with override_settings(TASKS={"default": settings.TASKS["default"] | {"QUEUES": []}}):
        for _ in range(2):
            result = tasks.echo.using(queue_name="unlisted").enqueue()
            assert api.backend.get_result(result.id).task.queue_name == "unlisted"
            operator.cancel(job_of(result))
            operator.call("DELETE", "queues/unlisted/")


def test_an_id_cannot_be_guessed():
    result = tasks.echo.enqueue()
    for wrong in ("", "../apps", "9" * 30, "999999", str(job_of(result)), f"{job_of(result)}-{'0' * 24}", None):
        with raises(api.exceptions.TaskResultDoesNotExist, ""):
            api.backend.get_result(wrong)
    with raises(api.exceptions.TaskResultMismatch, "shop.tasks.echo"):
        tasks.note.get_result(result.id)


def test_what_cannot_be_enqueued_raises():
    with raises(TypeError, "datetime"):
        tasks.echo.enqueue(timezone.now())
    with raises(mulligan.Refused, "64 KiB"):
        tasks.echo.enqueue("x" * 70_000)
    with with_options(token="wrong"), raises(mulligan.Refused, "token"):
        tasks.echo.enqueue()


def test_times_are_naive_on_a_site_without_time_zones():
    with override_settings(USE_TZ=False):
        later = timezone.now() + timedelta(hours=1)
        result = api.backend.get_result(tasks.echo.using(run_after=later).enqueue().id)
        assert result.task.run_after == later
        assert timedelta(0) <= timezone.now() - result.enqueued_at < timedelta(minutes=5)
    assert operator.job(job_of(result))["state"] == "pending"


if __name__ == "__main__":
    django.setup()
    api, ledger, tasks = (import_module(f"shop.{name}") for name in ("api", "ledger", "tasks"))
    project = settings.TASKS["default"]["OPTIONS"]["project"]
    operator = mulligan.Client(os.environ["SITE_URL"], os.environ["SITE_OPERATOR"])
    for line in sys.stdin:
        try:
            globals()[line.strip()]()
            print(json.dumps(""), flush=True)
        except Exception:
            print(json.dumps(traceback.format_exc()), flush=True)
