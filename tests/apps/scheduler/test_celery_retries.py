import threading

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.jobs.models import Job
from apps.scheduler.throttle import hold_off
from controlplane.core.outcomes import CHORD_UNLOCK, Outcome
from controlplane.wire.messages import VERSION, Judge, Update, encode, may_be_urgent
from controlplane.wire.projects import Revoke, TaskEnd
from tests.support.celery_ends import ERROR, envelope_of, fail, jobs_from, judge, retry, settlements
from tests.support.projects import ADD, BROKER, join_celery

APP = f"app:{ADD}"


@pytest.fixture
def worker(rig):
    return join_celery(rig)


@pytest.fixture
def job(worker):
    return jobs_from(worker)[0]


def test_a_retry_runs_the_code_s_new_message_after_the_code_s_wait(rig, api, worker, job):
    retry(worker, "OSError", envelope="second message")
    rig.jump(599)
    assert (api.state(job), Job.objects.get().message_size) == ("backoff", len("second message"))
    rig.jump(1)
    assert envelope_of(worker) == "second message"
    worker.finish(task_end=TaskEnd(is_settled=True))
    rig.advance(1)
    assert api.events(job, "retry_free")[0]["message"] == (
        "Attempt 1 on w: raised OSError: busy. The code asked for retry 1, and chose the wait; wait 10 min."
    )
    assert (api.job(job)["warnings"], settlements(worker)) == ([], [])
    assert [cause["exception"]["class"] for cause in api.all("failures/")] == ["OSError"]
    assert api.get("failures/retries/")["retries"][0]["in_place"]["saved"] == 1


def test_a_backoff_edit_reaches_a_waiting_retry_and_unsetting_it_gives_the_code_s_wait_back(rig, api, worker, job):
    retry(worker)
    edit = {"backoff.base": 10, "backoff.jitter": "none"}
    preview = api.post("policies/queue:celery/preview/", {"values": edit})
    assert (preview["now"]["retimed"], preview["history"]["decisions_changed"]) == (1, 1)
    assert api.post(f"policies/{APP}/preview/", {"values": {"retry.free": 0}})["history"]["decisions_changed"] == 0
    api.set_policy("queue:celery", edit)
    rig.run()
    assert api.attempts(job)[0]["decision"]["delay"] == 20
    assert "backoff.base is set on queue celery, so the policy chose" in api.events(job, "revised")[0]["message"]
    api.patch("policies/queue:celery/", {"unset": list(edit)})
    rig.run()
    assert api.attempts(job)[0]["decision"]["delay"] == 600


def test_a_retry_moves_to_a_queue_that_is_made_on_first_sight(rig, api, worker, job):
    retry(worker, after=0, queue="slow")
    assert (api.get("queues/slow/")["name"], worker.jobs) == ("slow", [])
    assert join_celery(rig, "other", queues=("slow",)).jobs == [job]


def test_a_policy_s_retry_runs_the_latest_message_and_a_limit_ends_the_code_s_retries(rig, api, worker, job):
    api.set_policy(APP, {"retry.local": 1, "backoff.base": 0, "limits.process_failures": 3})
    retry(worker)
    fail(worker)
    assert envelope_of(worker) == "again"
    retry(worker, "OSError")
    [sent] = settlements(worker)
    assert (sent.code, sent.exception.classes[0], sent.error) == ("process_failure_limit", "OSError", "pickled retry")


def test_each_submitted_task_runs_what_its_own_retry_made_until_it_is_retried_by_hand(rig, api, worker):
    jobs_from(worker, eta=rig.now.timestamp() + 9999)
    job, seen = rig.submit({"retry.local": 1, "backoff.base": 0}, app=ADD, array={"size": 2}), {0: [], 1: []}
    while worker.holds:
        (own := seen[worker.indexes[0]]).append(envelope_of(worker))
        if len(own) <= 2:
            retry(worker, envelope=f"{len(own)} of {worker.indexes[0]}")
        else:
            fail(worker)
    assert seen == {index: ["", f"1 of {index}", f"2 of {index}", f"2 of {index}"] for index in (0, 1)}
    api.post(f"jobs/{job}/retry/")
    rig.run()
    assert (envelope_of(worker), settlements(worker)) == ("", [])


def test_the_polling_of_a_chord_is_no_failure(rig, api, sign_in):
    strict = {"limits.process_failures": 1, "breaker.enabled": True, "breaker.min_attempts": 2}
    api.set_policy("global", strict | {"retry.rules": [{"exceptions": ["Retry"], "action": "fail"}]})
    worker = join_celery(rig, tasks=[CHORD_UNLOCK])
    [job] = jobs_from(worker, task=CHORD_UNLOCK)
    for _ in range(6):
        retry(worker, after=1)
        rig.advance(1)
    assert (worker.jobs, api.job(job)["budgets"][0]["used"]) == ([job], 0)
    assert (api.all("failures/"), api.get("failures/retries/")["retries"]) == ([], [])
    assert CHORD_UNLOCK not in sign_in("viewer").get("/retries/").text.partition("decisions")[2]


def test_no_page_says_that_a_celery_task_has_no_retries(api, job, sign_in):
    for scope in ("global", "queue:celery", APP, f"job:{job}"):
        assert api.get(f"policies/{scope}/")["summary"].startswith("A Celery task is retried as often as its code")
    assert api.get("policies/app:hello/")["summary"].startswith("One run")
    assert "as often as its code asks" in sign_in("viewer").get(f"/jobs/{job}/").text
    api.set_policy(APP, {"backoff.max": 30})
    editors = [sign_in("admin").get(f"/policies/{scope}/").text for scope in (APP, "app:hello")]
    assert ['class="unreached"' in editor for editor in editors] == [False, True]


def test_settled_successes_do_not_touch_their_messages(rig):
    worker = join_celery(rig, slots=5)
    jobs_from(worker, 5)
    worker.send(*(worker.report(task_end=TaskEnd(is_settled=True)) for _ in range(5)))
    with CaptureQueriesContext(connection) as queries:
        rig.one_pass()
    assert not [query for query in queries if "UPDATE" in query["sql"] and "jobs_taskmessage" in query["sql"]]
    assert not Job.objects.filter(is_unsettled=True).exists()


@pytest.mark.parametrize(
    ("policy", "is_final"),
    [
        ({}, True),
        ({"retry.local": 1}, False),
        ({"retry.local": 1, "limits.process_failures": 1}, True),
        ({"retry.local": 1, "limits.process_failures": 1, "limits.window": 60}, True),
        ({"retry.local": 1, "limits.process_failures": 2}, False),
        ({"retry.local": 1, "retry.rules": [{"exceptions": ["ValueError"], "action": "fail_job"}]}, True),
        ({"retry.rules": [{"exceptions": ["Declined"], "action": "retry_free"}]}, False),
        ({"retry.rules": [{"exceptions": ["Declined"], "action": "succeed"}]}, None),
        ({"retry.rules": [{"output": "busy", "action": "retry_free"}]}, None),
    ],
)
def test_a_judgement_foretells_what_the_policy_does(api, worker, job, policy, is_final):
    api.set_policy(APP, policy)
    assert [judge(worker), judge(worker)] == [is_final] * 2
    fail(worker, is_settled=bool(is_final))
    if is_final is not None:
        assert (api.state(job), settlements(worker)) == ("failed" if is_final else "backoff", [])
    else:
        assert [sent.state for sent in settlements(worker)] == [api.state(job)]
    if policy.get("limits.process_failures") == 1:
        assert api.reason(job)[0] == "process_failure_limit"


@pytest.mark.parametrize("end", ["lost", "stopped", "timeout", "signal", "exception"])
@pytest.mark.parametrize("action", ["retry_free", "succeed"])
def test_after_a_yes_the_job_fails_with_that_exception_whatever_happens(rig, api, worker, job, end, action):
    assert judge(worker)
    api.set_policy(APP, {"retry.rules": [{"action": action}]})
    rig.restart_scheduler()
    assert judge(worker)
    if end == "lost":
        worker.is_beating = False
        worker = join_celery(rig, replaces=[worker.incarnation])
    elif end == "exception":
        fail(worker)
    else:
        worker.finish(outcome=Outcome(end))
    [attempt], [sent] = api.attempts(job), settlements(worker)
    assert (api.state(job), attempt["exception"]["traceback"]) == ("failed", ERROR.traceback)
    assert (sent.state, sent.exception, sent.error) == ("failed", ERROR, "pickled")
    assert attempt["decision"]["reason"] == "No retry follows: Celery was told that this failure is final."


def test_a_job_that_has_ended_gets_no_judgement_even_once_it_is_retried(rig, api, worker, job):
    api.post(f"jobs/{job}/cancel/")
    assert judge(worker) is None
    api.post(f"jobs/{job}/retry/")
    assert judge(worker) is None
    worker.finish(outcome=Outcome.STOPPED, task_end=TaskEnd(is_settled=True, retry="of the old round"))
    assert (envelope_of(worker), Job.objects.get().is_unsettled) == ("original", True)


def test_a_cancel_after_a_yes_does_not_change_what_celery_is_told(api, worker, job):
    assert judge(worker)
    api.post(f"jobs/{job}/cancel/")
    worker.finish(outcome=Outcome.STOPPED)
    assert [(sent.state, sent.exception) for sent in settlements(worker)] == [("failed", ERROR)]


@pytest.mark.parametrize("outcome", [Outcome.TIMEOUT, Outcome.STOPPED])
@pytest.mark.parametrize(("exception", "state"), [(None, "succeeded"), (ERROR, "failed")])
def test_an_attempt_that_has_settled_is_final_whatever_overtook_it(api, worker, job, outcome, exception, state):
    api.set_policy(APP, {"retry.local": 3})
    worker.finish(outcome=outcome, exception=exception, task_end=TaskEnd(is_settled=True))
    assert (api.state(job), settlements(worker)) == (state, [])


@pytest.mark.parametrize("in_bulk", [False, True])
def test_a_retry_by_hand_runs_the_original_message_free_of_expiry_and_revocation(rig, api, worker, in_bulk):
    [job] = jobs_from(worker, expires=rig.now.timestamp() + 60)
    retry(worker)
    worker.ask(Revoke(BROKER, [Job.objects.get().message.celery_id]))
    rig.jump(61)
    assert api.state(job) == "cancelled"
    api.post(*[(f"jobs/{job}/retry/",), ("jobs/actions/", {"action": "retry", "filter": {"id": [job]}})][in_bulk])
    rig.advance(1)
    assert (envelope_of(worker), Job.objects.get().message_size) == ("original", len("original"))
    retry(worker)
    rig.advance(1)
    assert "The code asked for retry 1," in api.reason(job)[1]


def test_only_an_update_with_a_judge_cuts_the_gap_between_passes_short(rig, worker, job):
    asking = encode(Update(VERSION, "w", "i", requests={1: Judge(worker.ticket(1), ERROR)}))
    reporting = encode(Update(VERSION, "judge", "i", {1: worker.report(detail="judge")}))
    rig.channel.send(reporting)
    rig.channel.send(asking)
    assert hold_off(rig.channel, 3600, threading.Event()) == [reporting, asking]
    assert not may_be_urgent(reporting)
