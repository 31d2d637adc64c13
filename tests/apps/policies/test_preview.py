import os
import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.accounts.permissions import SYSTEM
from apps.configuration.services import policies
from apps.configuration.services.preview import preview as preview_of
from apps.jobs.models import Attempt, Job, Task
from controlplane.core.outcomes import Outcome

AT_ONCE = {"backoff.base": 0}


def preview(api, values, scope="queue:default"):
    with CaptureQueriesContext(connection) as queries:
        found = api.post(f"policies/{scope}/preview/", {"values": values})
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    return {part: {name: count for name, count in found[part].items() if count} for part in ("now", "history")}


def history(api, values):
    return {
        name: count
        for name, count in preview(api, values)["history"].items()
        if name not in ("days", "jobs", "attempts")
    }


def run_all(rig, worker, outcome, seconds=2):
    rig.advance(seconds)
    worker.send(*(worker.report(outcome=outcome, exit_code=1, duration=seconds) for _ in list(worker.holds)))
    rig.run()


@pytest.fixture
def three_runs_each(rig, api):
    def make(last):
        api.set_policy("queue:default", {"retry.local": 2} | AT_ONCE)
        api.submit_many(10)
        worker = rig.join("w", slots=10)
        for outcome in (Outcome.EXIT, Outcome.EXIT, last):
            run_all(rig, worker, outcome)

    return make


def test_what_other_policies_would_have_done_to_jobs_that_needed_three_runs(api, three_runs_each):
    three_runs_each(Outcome.SUCCEEDED)
    saved = {"would_fail": 10, "attempts_saved": 10, "run_time_saved": 20}
    assert history(api, {"retry.local": 1}) == saved | {"decisions_changed": 10}
    assert history(api, {"limits.process_failures": 2}) == saved | {"jobs_stopped": 10}
    assert history(api, {"limits.deadline": 4}) == saved | {"jobs_stopped": 10}
    assert history(api, {"backoff.base": 1, "backoff.jitter": "none"}) == {"decisions_changed": 20, "wait_change": 60}
    assert history(api, {"retry.local": 0, "retry.reput": 2}) == {"decisions_changed": 10, "unknown": 10}
    assert history(api, {"attempt.timeout": 1.5}) == {"decisions_changed": 10, "would_fail": 10, "run_time_saved": 15}


def test_a_higher_limit_for_jobs_that_used_up_their_retries_is_unknown(api, three_runs_each):
    three_runs_each(Outcome.EXIT)
    assert history(api, {"retry.local": 5}) == {"decisions_changed": 10, "unknown": 10}


def test_what_a_limit_stopped_is_unknown_under_a_higher_one(rig, api):
    api.set_policy("queue:default", {"limits.process_failures": 1, "retry.local": 1})
    api.submit()
    run_all(rig, rig.join("w"), Outcome.EXIT)
    assert (history(api, {}), history(api, {"limits.process_failures": 2})) == ({}, {"unknown": 1})


def test_an_edit_is_not_credited_with_the_effects_of_earlier_ones(rig, api, three_runs_each):
    three_runs_each(Outcome.SUCCEEDED)
    api.set_policy("queue:default", {"limits.process_failures": 2})
    assert history(api, {"attempt.log_limit": "1MiB"}) == {}
    sooner = {"jobs_stopped": 10, "attempts_saved": 10, "run_time_saved": 20}
    assert history(api, {"limits.process_failures": 1}) == sooner
    undone = {"would_succeed": 10, "attempts_saved": -10, "run_time_saved": -20}
    assert history(api, {"limits.process_failures": 5}) == undone
    api.set_policy("queue:default", {"retry.local": 0, "retry.reput": 2, "limits.process_failures": None})
    assert history(api, {"attempt.log_limit": "1MiB"}) == {"already_different": 10}
    assert history(api, {"retry.reput": 0}) == {"already_different": 10, "decisions_changed": 10, "would_fail": 10}


def test_it_counts_the_jobs_that_the_scheduling_backoff_then_sets_aside_or_releases(rig, api):
    def effect(values):
        found = api.post("policies/queue:default/preview/", {"values": values})
        return {name: count for name, count in found["scheduling_backoff"].items() if count}, found["notes"][0]

    def set_aside(values):
        api.set_policy("queue:default", values), rig.advance(60)
        return len(api.all("jobs/?reason=scheduling_backoff"))

    on, off = (
        {"scheduling_backoff.enabled": True, "scheduling_backoff.interval": "1h"},
        {"scheduling_backoff.enabled": False},
    )
    api.queue("other"), rig.join("w")
    assert "changes nothing for any that wait now" in effect(on)[1]
    api.submit_many(2, requires={"gpus": 1}), rig.submit(requires={"gpus": 1}, queue="other")
    assert (effect(on)[0], set_aside(on)) == ({"set_aside": 2}, 2)
    assert effect({"scheduling_backoff.interval": "2h"})[0] == {"retimed": 2}
    assert (effect(off)[0], set_aside(off)) == ({"released": 2}, 0)


def test_a_large_history_is_sampled_and_says_so(api, three_runs_each):
    three_runs_each(Outcome.SUCCEEDED)
    before = policies.read(SYSTEM, "global")
    found = preview_of(before, policies.propose(before, {"values": {"retry.lost": 0}})[0], timezone.now(), most=10)
    assert (found.history.sampled, found.history.jobs, found.history.attempts) == (True, 3, 9)


def random_policy(draws):
    pick = draws.choice
    rules = [
        {"exit_codes": [2], "action": pick(["retry_free", "reput", "succeed", "fail_job"])},
        {"output": "busy", "action": "retry_free", "delay": 1, "memory_factor": 2, "timeout_factor": 2},
    ]
    return {
        "retry.local": pick([0, 1, 2]),
        "retry.reput": pick([0, 2]),
        "retry.reput_queues": pick([[], ["other"]]),
        "retry.free": pick([1, 100]),
        "retry.rules": draws.sample(rules, pick([0, 1, 2, 2])),
        "backoff.curve": pick(["fixed", "linear", "exponential"]),
        "backoff.jitter": pick(["full", "equal", "none"]),
        "backoff.base": pick([0, 0.5]),
        "attempt.timeout": pick([None, 100]),
        "limits.process_failures": pick([None, 4]),
        "limits.failed_tasks": pick([None, 2]),
        "group.restarts": pick([0, 1]),
    }


def make_history(rig, api, draws, steps):
    api.queue("other")
    api.set_policy("queue:default", random_policy(draws))
    workers = [rig.join(name, slots=6, memory=20) for name in "ab"]
    for shape in ({}, {}, {"requires": {"memory": 3}}, {"array": {"size": 5}}, {"service": {}}, {"group": {"size": 2}}):
        api.submit(**shape)
    endings = [(Outcome.SUCCEEDED, 0), (Outcome.EXIT, 1), (Outcome.EXIT, 1), (Outcome.EXIT, 2), (Outcome.LOST, None)]
    for _ in range(steps):
        rig.jump(1)
        for worker in workers:
            for number in [number for number in worker.holds if draws.random() < 0.6]:
                outcome, code = draws.choice(endings)
                worker.ship(number, 0, draws.choice([b"busy", b"oops"]))
                job, index = (int(worker.holds[number].env[f"MULLIGAN_{name}"]) for name in ("JOB_ID", "TASK_INDEX"))
                ready_after = draws.choice([0, 0, None])
                worker.send(worker.report(job, outcome, index, exit_code=code, stdout_size=4, ready_after=ready_after))
        if draws.random() < 0.3:
            api.post("jobs/actions/", {"action": "retry", "filter": {"state": "failed"}})
    rig.run()


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", "3"))))
def test_the_policy_in_force_reproduces_every_recorded_decision(rig, api, seed):
    make_history(rig, api, random.Random(seed), steps=10)
    assert preview(api, {})["history"]["attempts"] >= Attempt.objects.filter(decision__isnull=False).count() > 10
    assert history(api, {}) == {}
    api.set_policy("queue:default", random_policy(random.Random(-seed - 1)))
    assert history(api, {"attempt.log_limit": "1MiB"}).keys() <= {"already_different"}


@pytest.mark.parametrize(
    "edit",
    [
        {"backoff.base": 9},
        {"retry.local": 0, "retry.reput": 1},
        {"retry.local": 0},
        {"limits.process_failures": 2},
        {"limits.deadline": 1},
    ],
    ids=str,
)
def test_the_counts_for_now_are_what_saving_then_does(rig, api, edit):
    api.set_policy("queue:default", {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    api.submit_many(2), api.submit(array={"size": 3}), api.submit(policy=edit | {"retry.local": 3})
    run_all(rig, rig.join("w", slots=6), Outcome.EXIT)
    before = {task.pk: task for task in Task.objects.filter(state="backoff")}
    expected = preview(api, edit)["now"]
    api.set_policy("queue:default", edit)
    rig.run()
    waiting = list(Task.objects.filter(id__in=before, state="backoff"))
    actual = {
        "retimed": sum(task.due_at != before[task.pk].due_at for task in waiting),
        "moved": sum(task.stay_on != before[task.pk].stay_on for task in waiting),
        "tasks_failing": Task.objects.filter(id__in=before, state="failed").count(),
        "jobs_failing": Job.objects.filter(state="failed", id__in={task.job_id for task in before.values()}).count(),
    }
    assert any(actual.values())
    assert {name: expected.get(name, 0) for name in actual} == actual
    assert expected.get("jobs_overriding", 0) == ("limits.deadline" not in edit)
