"""Functions on real workers, in every kind of job."""

import os
import pty
import signal
import subprocess
import textwrap

import pytest

from tests.support.cluster import MULLIGAN
from tests.support.waiting import is_alive, until


@pytest.fixture
def define(cluster, tmp_path, request):
    """Registers the functions of a module as apps, and returns their names."""

    def define_them(source, *names, **fields):
        (tmp_path / "jobs.py").write_text("import os, subprocess, time\nimport mulligan\n" + textwrap.dedent(source))
        apps = [f"{name}-{abs(hash(request.node.name))}" for name in names]
        for app, name in zip(apps, names, strict=True):
            cluster.api.post("apps/", {"name": app, "function": f"jobs:{name}", "cwd": str(tmp_path)} | fields)
        return apps

    return define_them


def results(job):
    return [task["result"] for task in job.api.all(f"{job.path}tasks/")]


def test_a_driver_fills_an_array_whose_tasks_share_a_few_processes(cluster, define):
    source = """
        def plan(): return mulligan.current_task().add_many({"n": n} for n in range(40))
        def square(n): return n * n, mulligan.current_task().index, os.getpid()
    """
    plan, square = define(source, "plan", "square")
    job = cluster.post({"app": square, "array": {"open": True}, "driver": {"app": plan}})
    assert (job.wait("succeeded")["driver_result"], [r[:2] for r in results(job)]) == (
        40,
        [[n * n, n] for n in range(40)],
    )
    assert len({pid for *_, pid in results(job)}) <= sum(worker["slots"] for worker in cluster.api.all("workers/"))


def test_a_group_reduces_and_restarts_from_its_checkpoint(cluster, define):
    source = """
        RANK = int(os.environ["RANK"])
        def train():
            task = mulligan.current_task()
            [total] = task.allreduce([RANK + 1])
            if task.generation == 1 and RANK == 0:
                task.checkpoint(b"saved")
                raise ConnectionError
            task.barrier()
            return RANK, total, task.load_checkpoint().decode()
    """
    [train] = define(source, "train")
    job = cluster.post({"app": train, "group": {"size": 3}, "policy": {"group.restarts": 1, "backoff.base": 0}})
    job.wait("succeeded")
    assert results(job) == [[rank, 6, "saved"] for rank in range(3)]


def test_a_service_is_restarted_when_it_returns_and_leaves_nothing_when_cancelled(cluster, define):
    source = """
        def serve():
            mulligan.current_task().ready()
            if mulligan.current_task().attempt > 1:
                print(os.getpid(), subprocess.Popen(["sleep", "600"], start_new_session=True).pid, "up")
                time.sleep(600)
    """
    [serve] = define(source, "serve", ready="notify")
    job = cluster.post({"app": serve, "service": {"replicas": 1}, "policy": {"backoff.base": 0}})
    *pids, _ = job.wait_for_output("up").split()
    cluster.api.post(f"{job.path}cancel/")
    until(lambda: job.outcomes == ["exit", "cancelled"], "the stop")
    assert [is_alive(int(pid)) for pid in pids] == [False, False]


def test_a_broken_import_stops_its_job_and_a_retry_by_hand_uses_the_fix(cluster, define, tmp_path):
    [work] = define("import missing\ndef work(): return 1", "work")
    job = cluster.post({"app": work, "array": {"size": 50}, "policy": {"limits.init_failures": 2}})
    assert job.wait("failed")["reason"]["code"] == "init_failure_limit"
    assert {a["exception"]["class"] for a in job.attempts if a["outcome"] == "exception"} == {"ModuleNotFoundError"}
    (tmp_path / "missing.py").touch()
    cluster.api.post(f"{job.path}retry/")
    job.wait("succeeded")


@pytest.mark.parametrize("by", ["version", "sighup"])
def test_new_code_reaches_a_job_that_is_retried(cluster, define, tmp_path, by):
    [work] = define("def work(): raise ValueError", "work")
    job = cluster.post({"app": work, "array": {"size": 8}})
    job.wait("failed")
    (tmp_path / "jobs.py").write_text("def work(): return 'mended'")
    if by == "version":
        cluster.api.patch(f"apps/{work}/", {"description": "Mended."})
    for name in {attempt["worker"] for attempt in job.attempts} if by == "sighup" else ():
        before = cluster.output_of(name).count("afresh")
        cluster.processes[name].send_signal(signal.SIGHUP)
        until(lambda: cluster.output_of(name).count("afresh") > before, "the renewal")  # noqa: B023
    cluster.api.post(f"{job.path}retry/")
    job.wait("succeeded")
    assert results(job) == ["mended"] * 8


def test_a_killed_worker_takes_its_idle_and_busy_processes_with_it(cluster, define):
    source = """
        def work(rest=0):
            print(os.getpid(), os.getppid(), "up")
            time.sleep(rest if mulligan.current_task().attempt == 1 else 0)
    """
    [work] = define(source, "work")
    busy = cluster.post({"app": work, "params": {"rest": 600}})
    pids = busy.wait_for_output("up").split()[:2]
    cluster.crash_worker(busy.attempts[0]["worker"])
    busy.wait("succeeded")
    assert (busy.outcomes, [is_alive(int(pid)) for pid in pids]) == (["lost", "succeeded"], [False, False])


def test_a_worker_whose_terminal_closes_drains(cluster):
    ours, theirs = pty.openpty()
    on_terminal = ["env", "--default-signal=HUP", "setsid", "--ctty"]  # the tests may run under nohup
    command = [*on_terminal, *MULLIGAN, "worker", "--name", "on-a-terminal", "--queues", "none"]
    with (cluster.folder / "terminal.log").open("w") as log:
        worker = subprocess.Popen(command, env=cluster.worker_env, stdin=theirs, stdout=log, stderr=log)
    os.close(theirs)
    try:
        cluster.await_worker("on-a-terminal")
        worker.send_signal(signal.SIGHUP)
        until(lambda: "afresh" in cluster.output_of("terminal"), "the renewal")
        os.close(ours)
        assert (worker.wait(60), "Draining" in cluster.output_of("terminal")) == (0, True)
    finally:
        worker.kill()
        worker.wait()
