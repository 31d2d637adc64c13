"""Arrays, services and drivers under the monitor, by the programs' own ledger."""

import os
import signal
import sys

import pytest

from tests.support.cluster import EXAMPLES, gate
from tests.support.waiting import is_alive, until

AT_ONCE = {"backoff.base": 0}


def ending(job):
    return job.wait()["reason"]["code"]


def gone(runs):
    return until(lambda: not any(is_alive(run.pid) for run in runs), "the programs to be gone")


@pytest.mark.parametrize(
    ("limit", "script", "code", "runs"),
    [
        (1, "exit 1", "init_failure_limit", 1),
        (2, '[ "$MULLIGAN_ATTEMPT" = 2 ]', "completed", 2),
        (1, "echo ready; exit 1", "retries_exhausted", 3),
    ],
)
def test_the_first_process_must_come_up(cluster, limit, script, code, runs):
    job = cluster.submit(script, app="slow-script", policy={"limits.init_failures": limit, "retry.local": 2} | AT_ONCE)
    assert (ending(job), len(job.runs)) == (code, runs)


@pytest.mark.parametrize(
    ("limit", "failing", "code", "runs"),
    [
        ("process_failures", 100, "process_failure_limit", 5),
        ("process_failures", 4, "completed", 6),
        ("failed_tasks", 100, "failed_tasks", 5),
        ("failed_tasks", 4, "completed", 6),
    ],
)
def test_an_array_ends_on_the_fifth_failure_and_shrugs_off_four(cluster, limit, failing, code, runs):
    array = {"size": 100_000 if failing > 4 else 6, "max_running": 1, "tolerated_failures": 4}
    job = cluster.submit(f'[ "$MULLIGAN_TASK_INDEX" -ge {failing} ]', array=array, policy={f"limits.{limit}": 5})
    assert (ending(job), len(job.attempts)) == (code, runs)
    assert job.indexes == list(range(runs))


def test_a_lowered_limit_ends_a_running_job_and_its_programs(cluster):
    cluster.api.post("queues/", {"name": "default.limited"})
    script = '[ "$MULLIGAN_TASK_INDEX" -ge 3 ] && exec sleep 600'
    job = cluster.submit(script, queue="default.limited", array={"size": 1_000_000, "max_running": 2})
    job.wait_for_run(5)
    cluster.api.patch("policies/queue:default.limited/", {"values": {"limits.process_failures": 2}})
    assert (ending(job), job.read()["counts"]["running"]) == ("process_failure_limit", 0)
    gone(job.runs)


def test_past_the_cap_healthy_attempts_go_on_and_the_last_one_ends_the_job(cluster, tmp_path):
    script = f'[ "$MULLIGAN_TASK_INDEX" = 0 ] || exit 1; echo ready; {gate(tmp_path / "go")}'
    job = cluster.submit(script, app="slow-script", array={"size": 50, "max_running": 2}, policy={"limits.init_cap": 2})
    job.wait_for_reason("init_cap")
    (tmp_path / "go").touch()
    assert (ending(job), sorted(job.indexes), job.outcomes[0]) == ("init_failure_limit", [0, 1, 2, 3], "succeeded")


@pytest.mark.parametrize(("deadline", "script", "code"), [("1s", "sleep 600", "deadline"), ("1h", "true", "completed")])
def test_the_deadline(cluster, deadline, script, code):
    job = cluster.submit(script, policy={"limits.deadline": deadline})
    assert ending(job) == code
    gone(job.runs)


def test_killing_the_driver_ends_the_job(cluster):
    job = cluster.submit("exec sleep 600", array={"size": 2}, driver=cluster.driver("exec sleep 600"))
    job.wait_for_run(3)
    os.kill(next(run.pid for run in job.runs if run.task_index == "-1"), signal.SIGKILL)
    assert ending(job) == "driver_failed"
    gone(job.runs)


def test_a_finished_job_s_driver_is_stopped(cluster):
    job = cluster.submit("true", driver=cluster.driver("mulligan task ready; exec sleep 600", app="slow-script"))
    assert (ending(job), job.indexes) == ("completed", [-1, 0])
    until(lambda: job.outcomes == ["stopped", "succeeded"])
    gone(job.runs)


def test_a_driver_adds_tasks_from_python_and_is_told_of_a_refusal(cluster):
    program = """
from mulligan import TaskError, current_task
task = current_task()
added = [task.add({"script": "true"}, key="a"), task.add({"script": "false"}, key="a")]
try:
    task.add_many([{"script": "true"}, {"scrip": "true"}])
except TaskError as error:
    task.set_result([*added, str(error)])
"""
    driver = cluster.driver('exec "$1" -c "$2"', sys.executable, program)
    job = cluster.post({"app": "script", "array": {"open": True}, "driver": driver})
    first, second, refusal = job.wait("succeeded")["driver_result"]
    assert (first, second, sorted(job.indexes)) == (True, False, [-1, 0])
    assert 'Item 2, scrip: There is no such parameter. Did you mean "script"?' in refusal


def test_five_crashes_stop_a_service_only_within_the_window(cluster):
    policy = {"limits.process_failures": 5, "backoff.curve": "fixed", "backoff.base": 0.3, "backoff.jitter": "none"}
    close, spread = (cluster.submit("true", service={}, policy=policy | {"limits.window": w}) for w in ("1h", "1s"))
    assert (ending(close), len(close.runs)) == ("process_failure_limit", 5)
    spread.wait_for_run(7)
    assert spread.api.post(f"{spread.path}cancel/")["state"] == "cancelled"


def test_the_same_exit_code_is_decided_by_its_output(cluster):
    rules = [
        {"exit_codes": [1], "output": "(a+)+$", "action": "succeed"},
        {"exit_codes": [1], "output": "(?i)connection reset", "action": "retry_free"},
    ]
    script = 'printf "%60000s!\\n" | tr " " a; [ "$MULLIGAN_ATTEMPT" = 2 ] || { echo "$1" >&2; exit 1; }'
    passing, lasting = (
        cluster.submit(script, text, policy={"retry.rules": rules} | AT_ONCE) for text in ("Connection reset", "Oops")
    )
    assert [(ending(job), len(job.runs)) for job in (passing, lasting)] == [("completed", 2), ("retries_exhausted", 1)]


def test_a_task_that_outgrows_its_memory_reruns_with_twice_as_much_where_there_is_that_much(cluster):
    hog = "import os, time; x = b'x' * 80 * 2**20; time.sleep(600 if os.environ['MULLIGAN_ATTEMPT'] == '1' else 0.5)"
    rule = {"outcomes": ["memory"], "action": "retry_free", "queue": "default", "memory_factor": 2}
    job = cluster.submit(
        '"$1" -S -c "$2"',
        sys.executable,
        hog,
        queue="a",
        requires={"memory": "64MiB"},
        policy={"retry.rules": [rule]} | AT_ONCE,
    )
    job.wait("succeeded")
    assert [(a["outcome"], a["memory"] >> 20) for a in job.attempts] == [("memory", 64), ("succeeded", 128)]
    assert job.workers == ["a", "b"]


def test_the_array_example(cluster):
    job = cluster.example("array")
    job.wait("succeeded")
    assert sum(task["result"]["primes"] for task in cluster.api.all(f"{job.path}tasks/")) == 17_984


def test_the_driver_example(cluster):
    assert cluster.example("driver").wait("succeeded")["counts"]["succeeded"] == 1 + len(
        list(EXAMPLES.glob("../docs/*.md"))
    )


def test_the_service_example(cluster):
    job = cluster.example("service")
    until(lambda: sum(bool(attempt["ready_at"]) for attempt in job.attempts) == 2, "both replicas")
    cluster.api.patch(job.path, {"service": {"replicas": 1}})
    until(lambda: job.outcomes == [None, "stopped"])
    assert cluster.api.post(f"{job.path}cancel/")["counts"]["cancelled"] == 1
